#include "project/unit_test.h"

#include <yaml-cpp/yaml.h>

#include <charconv>

#include "base/clock.h"
#include "base/strings.h"
#include "engine/sql/definitions.h"
#include "engine/sql/quote.h"
#include "project/library.h"
#include "storage/path.h"

namespace silt::project {
namespace {

std::string SqlOfPlainScalar(const std::string& text) {
  if (ContainsIgnoreCase({"true", "false"}, text)) {
    return Lower(text);
  }
  if (const auto integer = ParseInteger(text)) {
    return fmt::format("({})::BIGINT", *integer);
  }
  const std::string special = ReplaceAll(Lower(text), ".", "");
  const bool is_special =
      text.find('.') <= 1 && ContainsIgnoreCase({"inf", "-inf", "nan"}, special);
  const std::string_view digits = text;
  if (double number = 0;
      is_special || (!digits.empty() && IsDigit(digits.back()) &&
                     std::from_chars(digits.begin(), digits.end(), number).ptr == digits.end())) {
    return engine::QuoteText(is_special ? special : text) + "::DOUBLE";
  }
  if (const auto time = ParseIsoTime(text)) {
    return engine::QuoteText(text) + (time->has_zone   ? "::TIMESTAMPTZ"
                                      : time->has_time ? "::TIMESTAMP"
                                                       : "::DATE");
  }
  return engine::QuoteText(text);
}

class TestFileReader {
 public:
  TestFileReader(storage::Storage& storage, const Config& config, std::string file)
      : storage_(storage), config_(config), file_(std::move(file)) {}

  std::vector<UnitTest> Read(const std::string& text) {
    std::vector<UnitTest> tests;
    for (const auto& [name, body] : EntriesOf(Load(text), "a file of tests")) {
      tests.push_back(ReadTest(name, body));
    }
    return tests;
  }

 private:
  using Entries = std::vector<std::pair<YAML::Node, YAML::Node>>;

  Place PlaceOf(const YAML::Node& node) const { return {file_, std::max(node.Mark().line, 0) + 1}; }

  YAML::Node Load(const std::string& text) const {
    try {
      return YAML::Load(text);
    } catch (const YAML::Exception& error) {
      Place{file_, error.mark.line + 1}.Fail("this is not valid YAML: " + error.msg);
    }
  }

  // With those that `<<: *anchor` brings. If `keys` are given, it may have no others.
  Entries EntriesOf(const YAML::Node& map, std::string_view what,
                    const std::vector<std::string>& keys = {}) const {
    if (!map.IsNull() && !map.IsMap()) {
      PlaceOf(map).Fail(fmt::format("{} must be a map of lines such as `key: value`", what));
    }
    Entries entries;
    const auto has = [&](const YAML::Node& key) {
      return std::ranges::any_of(
          entries, [&](const auto& entry) { return entry.first.Scalar() == key.Scalar(); });
    };
    for (const auto& entry : map) {
      const std::string& key = entry.first.Scalar();
      if (key == "<<") {
        continue;
      }
      if (!entry.first.IsScalar()) {
        PlaceOf(entry.first)
            .Fail("a key must be a name. A test holds no Jinja, so write the value itself.");
      }
      if (has(entry.first)) {
        PlaceOf(entry.first).Fail(key + " is set twice");
      }
      if (!keys.empty() && std::ranges::count(keys, key) == 0) {
        PlaceOf(entry.first)
            .Fail(fmt::format("{} has no key {}. {}", what, key, Suggest(key, keys)));
      }
      entries.emplace_back(entry.first, entry.second);
    }
    if (map.IsMap() && map["<<"]) {
      for (const auto& entry : EntriesOf(map["<<"], what, keys)) {
        if (!has(entry.first)) {
          entries.push_back(entry);
        }
      }
    }
    return entries;
  }

  std::map<std::string, YAML::Node> FieldsOf(const YAML::Node& map, std::string_view what,
                                             const std::vector<std::string>& keys) const {
    std::map<std::string, YAML::Node> fields;
    for (const auto& [key, value] : EntriesOf(map, what, keys)) {
      fields.emplace(key.Scalar(), value);
    }
    return fields;
  }

  const std::string& TextOf(const YAML::Node& node) const {
    if (!node.IsScalar()) {
      PlaceOf(node).Fail("expected one value here");
    }
    return node.Scalar();
  }

  bool FlagOf(const YAML::Node& node) const {
    if (!ContainsIgnoreCase({"true", "false"}, TextOf(node))) {
      PlaceOf(node).Fail("expected true or false here");
    }
    return EqualsIgnoreCase(node.Scalar(), "true");
  }

  TestValue ValueOf(const YAML::Node& node, int depth = 0) const {
    // An alias can stand inside its own anchor.
    constexpr int kDeepestValue = 32;
    if (depth > kDeepestValue) {
      PlaceOf(node).Fail(fmt::format("a value may be nested at most {} deep", kDeepestValue));
    }
    if (node.IsScalar()) {
      return {
          node.Tag() == "?" ? SqlOfPlainScalar(node.Scalar()) : engine::QuoteText(node.Scalar()),
          node.Scalar()};
    }
    std::vector<std::string> parts;
    if (node.IsSequence()) {
      for (const YAML::Node& element : node) {
        parts.push_back(ValueOf(element, depth + 1).sql);
      }
      return {"[" + Join(parts, ", ") + "]", std::nullopt, true};
    }
    for (const auto& [key, value] : EntriesOf(node, "a value")) {
      parts.push_back(engine::QuoteText(key.Scalar()) + ": " + ValueOf(value, depth + 1).sql);
    }
    return node.IsNull() ? TestValue()
                         : TestValue{parts.empty() ? "MAP {}" : "{" + Join(parts, ", ") + "}",
                                     std::nullopt, true};
  }

  void ReadList(const YAML::Node& list, TestRows& rows) const {
    if (!list.IsSequence() && !list.IsNull()) {
      PlaceOf(list).Fail("rows must be a list such as [{id: 1}], or text with format: csv");
    }
    for (const YAML::Node& row : list) {
      std::map<std::string, TestValue>& values = rows.rows.emplace_back();
      for (const auto& [key, value] : EntriesOf(row, "a row")) {
        if (!ContainsIgnoreCase(rows.names, key.Scalar())) {
          rows.names.push_back(key.Scalar());
        }
        values[Lower(key.Scalar())] = ValueOf(value);
      }
    }
  }

  // A path starts at the project's folder or else, as in SQLMesh's own examples, at the test's.
  void ReadFile(const YAML::Node& path, bool is_csv, TestRows& rows) const {
    std::string file = TextOf(path);
    if (!storage_.Stat(storage::JoinPath(config_.folder, file))) {
      file = storage::JoinPath(storage::ParentOf(file_), file);
    }
    if (!storage_.Stat(storage::JoinPath(config_.folder, file))) {
      PlaceOf(path).Fail(fmt::format(
          "there is no file {}. Give its path from the project's folder.", path.Scalar()));
    }
    const std::string text = ReadProjectFile(storage_, config_, file);
    if (is_csv || Lower(file).ends_with(".csv")) {
      rows.csv = text;
    } else {
      const TestFileReader reader(storage_, config_, file);
      reader.ReadList(reader.Load(text), rows);
    }
  }

  schema::Schema ColumnsOf(const YAML::Node& map) const {
    schema::Schema columns;
    for (const auto& [name, type] : EntriesOf(map, "columns")) {
      Option("columns", TextOf(type), PlaceOf(type)).Read([&](engine::TokenReader& reader) {
        columns.push_back({name.Scalar(), engine::ReadType(reader)});
      });
    }
    return columns;
  }

  TestRows RowsOf(const YAML::Node& node, bool is_partial = false) const {
    TestRows rows{.place = PlaceOf(node), .is_partial = is_partial};
    if (!node.IsMap()) {
      ReadList(node, rows);
      return rows;
    }
    auto fields =
        FieldsOf(node, "a set of rows",
                 {"rows", "query", "path", "format", "csv_settings", "columns", "partial", "mode"});
    if (fields.count("rows") + fields.count("query") + fields.count("path") != 1) {
      rows.place.Fail("give one of rows, query and path");
    }
    const auto choice = [&](const char* key, const std::vector<std::string>& choices) {
      return fields.contains(key)
                 ? Option(key, TextOf(fields[key]), PlaceOf(fields[key])).Choice(choices)
                 : "";
    };
    const bool is_csv = choice("format", {"yaml", "csv"}) == "csv";
    if (const std::string mode = choice("mode", {"append", "replace"}); !mode.empty()) {
      rows.replaces = mode == "replace";
    }
    rows.is_partial = fields.contains("partial") ? FlagOf(fields["partial"]) : is_partial;
    rows.columns = ColumnsOf(fields["columns"]);
    // Spaces after a delimiter and blank lines are always passed over.
    for (const auto& [key, value] :
         EntriesOf(fields["csv_settings"], "csv_settings",
                   {"sep", "delimiter", "skipinitialspace", "skip_blank_lines"})) {
      rows.delimiter = key.Scalar().starts_with("skip") ? rows.delimiter : TextOf(value);
    }
    if (fields.contains("query")) {
      rows.query = TextOf(fields["query"]);
    } else if (fields.contains("path")) {
      ReadFile(fields["path"], is_csv, rows);
    } else if (is_csv) {
      rows.csv = TextOf(fields["rows"]);
    } else {
      ReadList(fields["rows"], rows);
    }
    return rows;
  }

  void ReadBatch(std::map<std::string, YAML::Node>& fields, TestBatch& batch) const {
    for (const auto& [name, rows] : EntriesOf(fields["inputs"], "inputs")) {
      batch.inputs.emplace_back(name.Scalar(), RowsOf(rows));
    }
    for (const auto& [name, value] : EntriesOf(fields["vars"], "vars")) {
      batch.variables[Lower(name.Scalar())] = {TextOf(value), value.Tag() == "!",
                                               PlaceOf(value).line};
    }
  }

  void ReadOutputs(const YAML::Node& node, UnitTest& test) const {
    auto outputs = FieldsOf(node, "outputs", {"query", "ctes", "table", "partial"});
    const bool is_partial = outputs.contains("partial") && FlagOf(outputs["partial"]);
    if (outputs.contains("query")) {
      test.query = RowsOf(outputs["query"], is_partial);
    }
    if (outputs.contains("table")) {
      test.table = RowsOf(outputs["table"], is_partial);
    }
    for (const auto& [name, rows] : EntriesOf(outputs["ctes"], "ctes")) {
      test.ctes.emplace_back(name.Scalar(), RowsOf(rows, is_partial));
    }
    if (!test.query && !test.table && test.ctes.empty()) {
      test.place.Fail(test.name + " expects nothing. Give its outputs a query, a table or ctes.");
    }
  }

  UnitTest ReadTest(const YAML::Node& name, const YAML::Node& body) const {
    UnitTest test{name.Scalar(), PlaceOf(name)};
    auto fields = FieldsOf(
        body, "a test",
        {"model", "description", "inputs", "batches", "outputs", "vars", "gateway", "schema"});
    if (!fields.contains("model")) {
      test.place.Fail(test.name + " names no model. Add a line such as `model: silver.orders`.");
    }
    test.model = TextOf(fields["model"]);
    // The test's own inputs come with the first batch.
    TestBatch common;
    ReadBatch(fields, common);
    const YAML::Node batches = fields["batches"];
    if (!batches.IsSequence() && !batches.IsNull()) {
      PlaceOf(batches).Fail("batches must be a list, of which each entry has inputs");
    }
    for (const YAML::Node& node : batches) {
      auto own = FieldsOf(node, "a batch", {"inputs", "vars"});
      ReadBatch(own, test.batches.emplace_back(common));
      common.inputs.clear();
    }
    if (test.batches.empty()) {
      test.batches.push_back(std::move(common));
    }
    ReadOutputs(fields["outputs"], test);
    return test;
  }

  storage::Storage& storage_;
  const Config& config_;
  std::string file_;
};

// Such a file holds the rows that a test names by its path.
bool IsListOfRows(const std::string& text) {
  try {
    return YAML::Load(text).IsSequence();
  } catch (const YAML::Exception&) {
    return false;
  }
}

}  // namespace

std::vector<UnitTest> ParseUnitTests(storage::Storage& storage, const Config& config,
                                     const std::string& file, const std::string& text) {
  return TestFileReader(storage, config, file).Read(text);
}

std::vector<UnitTest> LoadUnitTests(storage::Storage& storage, const Config& config) {
  std::vector<UnitTest> tests;
  for (const char* ending : {".yaml", ".yml"}) {
    for (const std::string& file : FindFiles(storage, config, "tests", ending)) {
      if (const std::string text = ReadProjectFile(storage, config, file); !IsListOfRows(text)) {
        std::ranges::move(ParseUnitTests(storage, config, file, text), std::back_inserter(tests));
      }
    }
  }
  return tests;
}

}  // namespace silt::project
