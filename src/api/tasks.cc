#include "api/tasks.h"

#include "base/strings.h"
#include "base/units.h"
#include "engine/sql/quote.h"
#include "engine/sql/tokens.h"
#include "monitor/backlog_prober.h"
#include "monitor/monitor.h"
#include "monitor/size_meter.h"
#include "monitor/status.h"
#include "run/branches/diff.h"
#include "run/checking/verify.h"
#include "run/executing/refresh.h"
#include "run/planning/plan.h"
#include "storage/path.h"
#include "table/evolution.h"

namespace silt::api {
namespace {

std::optional<ParsedTime> TimeIn(const Json& request, const char* key) {
  const auto text = Member<std::string>(request, key);
  const auto time = text ? ParseIsoTime(*text) : std::nullopt;
  if (text && !time) {
    throw UsageError("{} is {}, and must be a time such as 2024-01-15 10:00:00", key, *text);
  }
  return time;
}

run::RunRequest RunRequestOf(const Json& request) {
  run::RunRequest result{.selectors = request.at("models"),
                         .full_refresh = request.value("full_refresh", false),
                         .compares = request.value("compare", false),
                         .is_forward_only = request.value("forward_only", false),
                         .is_backfill = request.value("is_backfill", false),
                         .engine = Member<std::string>(request, "engine")};
  const auto start = TimeIn(request, "start");
  const auto end = TimeIn(request, "end");
  if (start && end) {
    result.window = {*start, *end};
  } else if (start || end || result.is_backfill) {
    throw UsageError("give both start and end");
  }
  if (result.engine && result.engine != "native" && result.engine != "spark") {
    throw UsageError("engine is {}, and must be native or spark", *result.engine);
  }
  return result;
}

// `columns` are the members of what ToJson gives.
template <typename T>
Answer Tabulate(run::Workspace& workspace, const std::vector<T>& items, std::string_view columns) {
  return {.rows = workspace.session().ToArrow(engine::RowsQuery(columns, ToJsonArray(items)))};
}

Answer RunTask(run::Workspace& workspace, const Json& request) {
  run::RunObserver nobody;
  const std::vector<run::ModelResult> results =
      monitor::RunWatched(workspace, RunRequestOf(request), nobody);
  Answer answer = Tabulate(workspace, results, run::kRunColumns);
  answer.reply["exit_code"] = run::ExitCodeOf(results);
  return answer;
}

Answer PlanTask(run::Workspace& workspace, const Json& request) {
  return Tabulate(workspace, run::PlanModels(workspace, RunRequestOf(request)),
                  "model TEXT, action TEXT, strategy TEXT, reason TEXT, definition_changes "
                  "TEXT[], column_changes TEXT[], batches BIGINT, bytes_to_read BIGINT, "
                  "mixed_since_version BIGINT");
}

Answer VerifyTask(run::Workspace& workspace, const Json& request) {
  std::vector<run::Verdict> verdicts;
  for (const size_t index : workspace.CheckedGraph().Select(request.at("models"))) {
    if (const run::Step& step = workspace.pipeline().steps()[index]; !step.is_view()) {
      verdicts.push_back(run::VerifyModel(workspace, step));
    }
  }
  return Tabulate(workspace, verdicts,
                  "model TEXT, result TEXT, detail TEXT, \"rows\" BIGINT, missing BIGINT, extra "
                  "BIGINT, missing_rows TEXT[], extra_rows TEXT[]");
}

Answer DiffTask(run::Workspace& workspace, const Json& request) {
  return Tabulate(workspace,
                  run::DiffModels(workspace, request.at("models"), request.at("samples")),
                  run::kDiffColumns);
}

Answer StatusTask(run::Workspace& workspace, const Json& request) {
  std::vector<monitor::ModelStatus> models = monitor::StatusOf(workspace, request.at("models"));
  monitor::BacklogProber().AddTo(workspace, models);
  monitor::SizeMeter().AddTo(workspace, models);
  return Tabulate(workspace, models, monitor::kStatusColumns);
}

Answer ModelsTask(run::Workspace& workspace, const Json& request) {
  const project::Graph graph = workspace.CheckedGraph();
  const std::vector<run::Step>& steps = workspace.pipeline().steps();
  Json rows = Json::array();
  for (const size_t index : graph.Select(request.at("models"))) {
    const run::Step& step = steps[index];
    rows.push_back({{"model", step.model.DisplayName()},
                    {"kind", step.model.kind.name()},
                    {"file", step.model.place.file},
                    {"has_intervals", step.uses_intervals()},
                    {"depends_on", graph.ParentNames(index)}});
  }
  return {.rows = workspace.session().ToArrow(engine::RowsQuery(
              "model TEXT, kind TEXT, file TEXT, has_intervals BOOLEAN, depends_on TEXT[]", rows))};
}

Answer SqlTask(const Target& target, const Json& request) {
  const std::string script = request.at("script");
  Answer answer;
  for (const std::string_view statement : engine::SplitStatements(script)) {
    const statements::Outcome outcome = target.executor.Execute(statement);
    answer.rows = outcome.query ? target.workspace.session().ToArrow(*outcome.query) : nullptr;
    answer.reply["is_summary"] = outcome.is_summary;
    if (engine::TokenReader reader(statement);
        (reader.Accept("CREATE OR REPLACE") || reader.Accept("CREATE")) &&
        (reader.Peek().IsAny({"MACRO", "FUNCTION"}) ||
         reader.Peek(1).IsAny({"MACRO", "FUNCTION"}))) {
      answer.reply["macros"].push_back(statement);
    }
  }
  return answer;
}

Answer RefreshTask(run::Workspace& workspace, const Json& request) {
  const run::ModelResult result =
      run::Refresh(workspace,
                   {request.at("name"), request.at("query"), request.at("properties"),
                    request.at("refresh"), request.at("macros")},
                   request.at("full_refresh"));
  Answer answer;
  answer.reply["result"] = result.ToJson();
  answer.reply["summary"] = run::Describe(result);
  return answer;
}

// The types in which a table would store the query's columns.
Answer DescribeTask(run::Workspace& workspace, const Json& request) {
  Answer answer;
  for (const schema::Field& column :
       table::Storable(workspace.session().Describe(request.at("query").get<std::string>()))) {
    answer.reply["types"].push_back(engine::SqlType(column.type));
  }
  return answer;
}

// The table `rows` as text, with its columns' names and types.
Answer TextTask(run::Workspace& workspace, const Json& /*request*/) {
  struct Collector final : engine::ResultSink {
    bool wants_json() const override { return true; }
    void Begin(const std::vector<engine::ResultColumn>& /*columns*/) override {}
    void Add(const std::vector<std::optional<std::string_view>>& row) override {
      Json& values = rows.emplace_back(Json::array());
      for (const auto& value : row) {
        values.push_back(value ? Json(*value) : Json());
      }
    }
    void End() override {}
    Json rows = Json::array();
  };
  constexpr const char* kQuery = "FROM \"rows\"";
  Collector collector;
  workspace.session().Stream(kQuery, collector);
  std::vector<std::string> types;
  Answer answer;
  answer.reply["names"] = schema::FieldNames(workspace.session().Describe(kQuery, &types));
  answer.reply["types"] = types;
  answer.reply["rows"] = std::move(collector.rows);
  return answer;
}

}  // namespace

run::WorkspaceOptions OptionsOf(const Json& request) {
  run::WorkspaceOptions options{request.at("folder"), Member<std::string>(request, "env")};
  options.settings = Member<std::string>(request, "settings");
  if (const auto warehouse = Member<std::string>(request, "warehouse")) {
    options.warehouse = storage::Resolve(options.folder, *warehouse);
  }
  options.database.threads = Member<int>(request, "threads");
  if (options.database.threads && *options.database.threads < 1) {
    throw UsageError("threads must be 1 or more");
  }
  if (const auto limit = Member<std::string>(request, "memory_limit")) {
    options.database.memory_limit_bytes = ParseBytes(*limit);
    if (options.database.memory_limit_bytes <= 0) {
      throw UsageError("memory_limit is {}, and must be a size such as 2GB", *limit);
    }
  }
  if (const auto now = TimeIn(request, "now")) {
    options.database.now_micros = now->micros;
  }
  options.branch = Member<std::string>(request, "branch");
  options.may_start_branch = request.at("task") == "run" || request.at("task") == "plan";
  if (request.at("task") == "run") {
    options.table_lookup = run::TableLookup::kAskAndKeep;
  } else if (ContainsIgnoreCase({"plan", "status", "models"},
                                request.at("task").get<std::string>())) {
    options.table_lookup = run::TableLookup::kAsk;
  }
  return options;
}

Answer Perform(const Target& target, const Json& request) {
  if (request.at("task") == "sql") {
    return SqlTask(target, request);
  }
  static const std::map<std::string, Answer (*)(run::Workspace&, const Json&)> kTasks = {
      {"run", RunTask},         {"plan", PlanTask},         {"verify", VerifyTask},
      {"status", StatusTask},   {"diff", DiffTask},         {"models", ModelsTask},
      {"refresh", RefreshTask}, {"describe", DescribeTask}, {"text", TextTask}};
  return kTasks.at(request.at("task"))(target.workspace, request);
}

}  // namespace silt::api
