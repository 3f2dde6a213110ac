#include "run/testing/test_writer.h"

#include "base/ids.h"
#include "base/strings.h"
#include "engine/sql/quote.h"
#include "run/testing/test_run.h"
#include "storage/path.h"

namespace silt::run {
namespace {

// JSON's strings are YAML's too.
std::string YamlName(const std::string& name) {
  const bool is_plain = !name.empty() && !IsDigit(name[0]) &&
                        !ContainsIgnoreCase({"null", "true", "false"}, name) &&
                        storage::PercentEncode(name, "_.") == name;
  return is_plain ? name : ToText(name);
}

std::string YamlRows(const TextRows& rows) {
  std::string text = rows.rows.empty() ? "      rows: []\n" : "      rows:\n";
  for (const engine::Row& row : rows.rows) {
    std::vector<std::string> values;
    for (size_t i = 0; i < row.size(); ++i) {
      const schema::DataType& type = rows.columns[i].type;
      const bool is_plain = type.IsNumber() || type.id == schema::TypeId::kBoolean;
      values.push_back(fmt::format("{}: {}", YamlName(rows.columns[i].name),
                                   row[i] && is_plain ? *row[i] : ToText(OrNull(row[i]))));
    }
    text += fmt::format("        - {{{}}}\n", Join(values, ", "));
  }
  return text;
}

std::string YamlInput(const std::string& name, const TextRows& rows) {
  std::string text = fmt::format("    {}:\n      columns:\n", YamlName(name));
  for (const schema::Field& column : rows.columns) {
    const bool is_void = column.type.id == schema::TypeId::kVoid;
    text += fmt::format("        {}: {}\n", YamlName(column.name),
                        YamlName(is_void ? "VARCHAR" : engine::SqlType(column.type)));
  }
  return text + YamlRows(rows);
}

// The first rows of a load from scratch.
TextRows SampleSource(Workspace& workspace, const Step& step, int64_t count) {
  constexpr int kMostRevisions = 8;
  engine::Session& session = workspace.session();
  const lake::TablePtr nowhere =
      session.warehouse().TableAt(storage::JoinPath(session.ScratchFolder(), NewId()));
  project::Bindings bindings = step.model.Bind(workspace.NowMicros());
  bindings.interval =
      step.uses_intervals() ? std::optional(TimeRange{0, workspace.NowMicros()}) : std::nullopt;
  const sources::FeedRequest request{.session = session,
                                     .target = nowhere,
                                     .published = nowhere,
                                     .may_be_given_up = [] { return false; },
                                     .now_micros = workspace.NowMicros(),
                                     .bindings = bindings,
                                     .is_trial = true,
                                     .is_discarded = true,
                                     .takes_small_steps = true};
  const std::unique_ptr<sources::Feed> feed = step.source->Open(request);
  const bool has_batch = feed->Next();
  for (int revision = 0;; ++revision) {
    try {
      const auto rows = has_batch ? feed->Rows() : std::nullopt;
      if (!rows) {
        throw Error("the source of {} has no rows to take. Give them with --query source=SQL.",
                    step.model.DisplayName());
      }
      const bool takes_metadata =
          step.reads_metadata() &&
          session.HiddenMetadata(rows->sql(), session.Describe("FROM " + rows->sql()));
      return TextRows::Of(
          session, fmt::format("SELECT *{} FROM {} LIMIT {}", takes_metadata ? ", _metadata" : "",
                               rows->sql(), count));
    } catch (const sources::BatchRevised&) {
      if (revision == kMostRevisions) {
        throw;
      }
    }
  }
}

std::string YamlInputs(Workspace& workspace, const Step& step, const TestRequest& request) {
  std::map<std::string, std::string> queries;  // Empty for a source that is to be read.
  for (const engine::TableUse& use : step.model.facts.tables) {
    queries[Lower(engine::DisplayName(use.name))] =
        fmt::format("FROM {} LIMIT {}", engine::QuoteTable(use.name), request.row_count);
  }
  if (step.source) {
    queries["source"] = "";
  }
  for (const auto& [name, query] : request.queries) {
    if (!queries.contains(Lower(name))) {
      const auto known = std::views::keys(queries);
      throw UsageError("{} has no input {}. {}", step.model.DisplayName(), name,
                       Suggest(name, {known.begin(), known.end()}));
    }
    queries[Lower(name)] = query;
  }
  std::string text = queries.empty() ? "" : "  inputs:\n";
  for (const auto& [name, query] : queries) {
    text += YamlInput(name, query.empty() ? SampleSource(workspace, step, request.row_count)
                                          : TextRows::Of(workspace.session(), query));
  }
  return text;
}

}  // namespace

std::string WriteUnitTest(const std::shared_ptr<storage::Storage>& storage, Workspace& workspace,
                          const TestRequest& request) {
  const std::vector<size_t> found = workspace.CheckedGraph().Select({request.model});
  if (found.size() != 1) {
    throw UsageError("{} selects {} models. Name one.", request.model, found.size());
  }
  const Step& step = workspace.pipeline().steps()[found[0]];
  const std::string name = "test_" + Lower(Join(step.model.name, "_"));
  const std::string file = fmt::format("tests/{}.yaml", name);
  const std::string now = FormatIsoTime(workspace.NowMicros());
  std::string text =
      fmt::format("{}:\n  model: {}\n", YamlName(name), YamlName(step.model.DisplayName()));
  if (step.uses_intervals()) {
    text += fmt::format("  vars: {{execution_time: {}, start: 1970-01-01, end: {}}}\n",
                        now.substr(0, 19), now.substr(0, 10));
  } else {
    text += fmt::format("  vars: {{execution_time: {}}}\n", now.substr(0, 19));
  }
  text += YamlInputs(workspace, step, request);
  // Only the kind gives the query of a WINDOWED model its windows.
  const bool needs_kind = step.kind->traits().gathers_across_batches();
  text += fmt::format("  outputs:\n    {}:\n", needs_kind ? "table" : "query");
  const auto tests =
      project::ParseUnitTests(*storage, workspace.config(), file, text + "      rows: []\n");
  text += YamlRows(TestBench(storage, workspace.options()).Evaluate(tests.at(0)));
  if (Redact(text) != text) {
    throw Error(
        "the rows hold the value of a variable that may be secret, so no test was written. Choose "
        "others with --query.");
  }
  if (!storage->PutIfAbsent(storage::JoinPath(workspace.config().folder, file), text)) {
    throw UsageError("{} exists already. Rename or delete it first.", file);
  }
  return file;
}

}  // namespace silt::run
