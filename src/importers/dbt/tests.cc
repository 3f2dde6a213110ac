#include <algorithm>

#include "base/strings.h"
#include "engine/analysis/query_facts.h"
#include "engine/sql/quote.h"
#include "importers/dbt/draft.h"
#include "importers/sql_text.h"

namespace silt::importers::dbt {
namespace {

// One entry of a `data_tests` list.
struct GenericTest {
  const Resource* owner = nullptr;
  Place place;
  std::string name;
  std::string title;
  Value arguments = Value::Map();
  Settings settings;
};

GenericTest ReadTest(const Project& project, const Resource& owner, const Value& entry,
                     const std::string& column) {
  GenericTest test{&owner, {owner.properties_file, entry.line}, entry.ToString()};
  Value body = entry;
  if (entry.IsMap() && entry.IsTrue()) {
    const bool is_flat = !entry["test_name"].IsAbsent();
    test.name = is_flat ? entry["test_name"].ToString() : entry.Members()[0].first;
    body = is_flat ? entry : entry.Members()[0].second;
  }
  test.settings = project.Inherited("tests", owner.path, "");
  if (!column.empty()) {
    test.arguments.Set("column_name", Value::Text(column));
  }
  for (const auto& [key, value] : body.Members()) {
    if (key == "config") {
      test.settings.ApplyAll(value, test.place.file);
    } else if (key == "arguments") {
      for (const auto& [name, argument] : value.Members()) {
        test.arguments.Set(name, argument);
      }
    } else if (ContainsIgnoreCase(
                   {"severity", "where", "enabled", "tags", "meta", "limit", "warn_if", "error_if",
                    "fail_calc", "store_failures", "description"},
                   key)) {
      test.settings.Apply(key, value, {test.place.file, value.line});
    } else if (key != "name" && key != "test_name") {
      test.arguments.Set(key, value);
    }
  }
  test.title = body["name"]
                   .Or(Value::Text(Split(test.name, '.').back() + "_" + owner.name +
                                   (column.empty() ? "" : "_" + column)))
                   .ToString();
  return test;
}

class TestConverter {
 public:
  TestConverter(const Project& project, const Target& target, std::vector<Draft>& drafts,
                Conversion& conversion)
      : project_(project), target_(target), drafts_(drafts), conversion_(conversion) {}

  void Convert(const Resource& resource) {
    if (resource.kind == Resource::Kind::kTest) {
      Guard(resource.place, resource.name, [&] { Singular(resource); });
      return;
    }
    ConvertAll(resource, resource.properties, "");
    for (const Value& column : resource.properties["columns"].Several()) {
      const std::string name = column["name"].ToString();
      ConvertAll(resource, column, column["quote"].IsTrue() ? engine::QuoteName(name) : name);
    }
  }

 private:
  using Render = std::function<std::string(Renderer&)>;

  void Guard(const Place& place, const std::string& name, const std::function<void()>& convert) {
    const std::string lead = fmt::format("The test {} is not converted: ", name);
    try {
      convert();
    } catch (const Unconvertible& error) {
      conversion_.List(error.note().place, lead + error.note().problem, error.note().remedy);
    } catch (const engine::SqlError& error) {
      conversion_.List(place, lead + error.what(), "Mend its SQL");
    }
  }

  void ConvertAll(const Resource& owner, const Value& holder, const std::string& column) {
    for (const Value& entry : holder["data_tests"].Or(holder["tests"]).Several()) {
      const GenericTest test = ReadTest(project_, owner, entry, column);
      Guard(test.place, test.name, [&] { Generic(test); });
    }
  }

  Draft* DraftOf(const Resource* resource) const {
    const auto found = std::ranges::find(drafts_, resource, &Draft::resource);
    return found == drafts_.end() ? nullptr : &*found;
  }

  bool Needs(const Resource* reader, const Resource* read) const {
    std::vector<const Resource*> reached = {reader};
    for (size_t i = 0; i < reached.size(); ++i) {
      if (const Draft* draft = DraftOf(reached[i])) {
        std::ranges::copy_if(draft->reads, std::back_inserter(reached), [&](const Resource* each) {
          return std::ranges::count(reached, each) == 0;
        });
      }
    }
    return reader != read && std::ranges::count(reached, read) > 0;
  }

  // What an audit reads must be built before its model, so it goes to one that no other needs.
  Draft& HostAmong(const std::vector<const Resource*>& reads, const Place& place) const {
    for (const Resource* read : reads) {
      if (read->kind != Resource::Kind::kSource && DraftOf(read) == nullptr) {
        throw Unconvertible(place, fmt::format("it reads {}, which is not converted", read->sql),
                            "Write it as an audit once that model runs");
      }
    }
    for (const Resource* read : reads) {
      const auto needs_it = [&](const Resource* other) { return Needs(other, read); };
      if (DraftOf(read) != nullptr && std::ranges::none_of(reads, needs_it)) {
        return *DraftOf(read);
      }
    }
    throw Unconvertible(place, "an audit belongs to a model, and this test reads none",
                        "Write it as an audit of a model that reads the same tables");
  }

  bool IsEnabled(Settings& settings, const Place& place) const {
    const bool is_enabled = settings.TakeFlag("enabled", true);
    if (!is_enabled) {
      conversion_.List(place, "This test is disabled, and is left out",
                       "To keep it, enable it and import again");
    }
    return is_enabled;
  }

  // Also lists what the test's other settings lose.
  bool Blocks(Settings& settings, const Draft& host, const Place& place) const {
    if (settings.Take("fail_calc").IsTrue()) {
      throw Unconvertible(place, "an audit fails on any row, and has no fail_calc",
                          "Write it as an audit that gives only the faulty rows");
    }
    bool blocks = !EqualsIgnoreCase(settings.Take("severity").ToString(), "warn");
    for (const char* key : {"error_if", "warn_if"}) {
      const std::string limit = ReplaceAll(settings.Take(key).ToString(), " ", "");
      if (!ContainsIgnoreCase({"", "!=0", ">0"}, limit)) {
        blocks = blocks && key != std::string_view("error_if");
        conversion_.List(place,
                         fmt::format("An audit has no {}, so this one {} on any row", key,
                                     blocks ? "fails" : "warns"),
                         "To keep the limit, write an audit with HAVING count(*)");
      }
    }
    settings.ListUnread(conversion_);
    if (blocks) {
      conversion_.ListOnce(place,
                           "Tests become audits, which run with their model and on failure keep "
                           "its new rows out",
                           "Add blocking := false to those that should only warn");
    }
    if (host.uses_intervals) {
      conversion_.List(host.resource->place,
                       "The audits of this model see only the rows of the batch being written",
                       "Move a test of the whole table to a model that reads it");
    }
    return blocks;
  }

  // The query is rendered once to see what it reads, and again for the model that takes it.
  void AddAudit(const Resource& resource, const Resource* owner, const Place& place,
                const std::string& title, const Render& render) {
    Conversion unused;
    Renderer trial(project_, target_, resource, {}, unused);
    render(trial);
    if (!IsEnabled(trial.settings(), place)) {
      return;
    }
    std::vector<const Resource*> reads = trial.reads();
    if (owner != nullptr) {
      std::erase(reads, owner);
      reads.insert(reads.begin(), owner);
    }
    Draft& host = HostAmong(reads, place);
    Renderer renderer(project_, target_, resource, {.host = host.resource}, conversion_);
    const std::string query = Unterminated(render(renderer));
    // A test that silt cannot read must not take its model with it.
    std::set<std::string> macros;
    engine::AnalyzeQuery(project::ExpandBatchMacros(
        project::ExpandVariables(query, conversion_.TrialScope(), macros), {}));
    const bool blocks = Blocks(renderer.settings(), host, place);
    if (host.resource != owner && reads.size() > 1) {
      conversion_.List(place,
                       fmt::format("The test {} reads several tables, and becomes an audit of {}",
                                   title, host.resource->sql),
                       "Move it if a failure should stop another model");
    }
    const std::string name = FreeName(title);
    host.audits.push_back(name);
    host.audit_definitions.push_back(fmt::format(
        "AUDIT (name {}{});\n{}", name, blocks ? "" : ", blocking false", Terminated(query)));
    std::erase(reads, host.resource);
    std::ranges::copy(reads, std::back_inserter(host.reads));
  }

  std::string FreeName(const std::string& title) {
    std::string name = Lower(title);
    std::ranges::replace_if(name, [](char c) { return !IsLetter(c) && !IsDigit(c); }, '_');
    const int count = ++names_[name];
    return SqlName(count == 1 ? name : fmt::format("{}_{}", name, count));
  }

  void Singular(const Resource& test) {
    if (test.fault) {
      throw Unconvertible(test.fault->place, test.fault->problem, test.fault->remedy);
    }
    AddAudit(test, nullptr, test.place, test.name, &Renderer::Render);
  }

  void Generic(const GenericTest& test) {
    const auto& own = project_.packages.find(project_.name);
    const bool is_replaced =
        own != project_.packages.end() && own->second.contains("test_" + test.name);
    if (!is_replaced && ContainsIgnoreCase({"not_null", "unique", "accepted_values"}, test.name)) {
      BuiltIn(test);
      return;
    }
    AddAudit(*test.owner, test.owner, test.place, test.title,
             [&](Renderer& renderer) { return CallTest(test, renderer); });
  }

  static std::string CallTest(const GenericTest& test, Renderer& renderer) {
    jinja::Interpreter& jinja = renderer.jinja();
    renderer.Declare(test.settings);
    Arguments arguments;
    for (auto [name, value] : test.arguments.Members()) {
      const std::string function(Trim(value.text.substr(0, value.text.find('('))));
      const bool is_call = Trim(value.text).ends_with(')') &&
                           ContainsIgnoreCase({"ref", "source", "var", "env_var"}, function);
      value.text = is_call ? "{{ " + value.text + " }}" : value.text;
      arguments.named.Set(name, renderer.Expand(value, test.place));
    }
    jinja.set_place(test.place);
    Value model = renderer.Relation(*test.owner);
    if (const Value where = renderer.settings().Take("where"); where.IsTrue()) {
      model = Value::Text(
          fmt::format("(SELECT * FROM {} WHERE {})", jinja.Show(model), jinja.Show(where)));
    }
    arguments.named.Set("model", model);
    const size_t dot = test.name.rfind('.') + 1;
    const Value macro = renderer.Macro(test.name.substr(0, dot) + "test_" + test.name.substr(dot));
    return renderer.Sql(jinja.Show(jinja.Call(macro, arguments)));
  }

  // The tests that are among silt's own audits.
  void BuiltIn(const GenericTest& test) {
    Renderer renderer(project_, target_, *test.owner, {}, conversion_);
    renderer.Declare(test.settings);
    if (!IsEnabled(renderer.settings(), test.place)) {
      return;
    }
    Draft& host = HostAmong({test.owner}, test.place);
    const auto sql = [&](const Value& value) { return renderer.Sql(renderer.jinja().Show(value)); };
    const Value arguments = renderer.Expand(test.arguments, test.place);
    const std::string column = sql(arguments["column_name"]);
    std::vector<std::string> parts = {fmt::format("columns := ({})", column)};
    std::vector<std::string> conditions;
    if (test.name == "accepted_values") {
      const bool quotes = arguments["quote"].Or(Value::Bool(true)).IsTrue();
      std::vector<std::string> values;
      for (const Value& value : arguments["values"].Several()) {
        const std::string text = renderer.jinja().Fix(value).ToString();
        values.push_back(quotes ? engine::QuoteText(ReplaceAll(text, "''", "'")) : text);
      }
      parts = {"column := " + column, "is_in := " + Parenthesize(values)};
    } else if (test.name == "unique") {
      // dbt lets NULL repeat.
      conditions.push_back((PlainColumn(column) ? column : Parenthesize({column})) +
                           " IS NOT NULL");
    }
    if (const Value where = renderer.settings().Take("where"); where.IsTrue()) {
      conditions.push_back(Parenthesize({sql(where)}));
    }
    if (!conditions.empty()) {
      parts.push_back("condition := " + Join(conditions, " AND "));
    }
    if (!Blocks(renderer.settings(), host, test.place)) {
      parts.emplace_back("blocking := false");
    }
    host.audits.push_back((test.name == "unique" ? "unique_values" : test.name) +
                          Parenthesize(parts));
  }

  const Project& project_;
  const Target& target_;
  std::vector<Draft>& drafts_;
  Conversion& conversion_;
  std::map<std::string, int> names_;
};

}  // namespace

void AddTests(const Project& project, const Target& target, std::vector<Draft>& drafts,
              Conversion& conversion) {
  TestConverter converter(project, target, drafts, conversion);
  for (const Resource& resource : project.resources) {
    if (resource.is_enabled) {
      converter.Convert(resource);
    }
  }
}

}  // namespace silt::importers::dbt
