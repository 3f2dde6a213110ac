#include "web/model_view.h"

#include "base/strings.h"
#include "engine/sql/quote.h"
#include "monitor/history.h"
#include "run/checking/lineage.h"
#include "run/planning/intervals.h"
#include "table/quarantine.h"

namespace silt::web {
namespace {

constexpr size_t kRunsShown = 100;
constexpr size_t kDaysShown = 90;
constexpr int64_t kVersionsShown = 20;
constexpr int kRejectsShown = 50;

void AddRuns(run::Workspace& workspace, const run::Step& step, Json& view) {
  const std::string name = step.model.DisplayName();
  const auto history = [&](std::optional<std::string> by, size_t limit) {
    return monitor::HistoryOf(workspace,
                              {.selectors = {name}, .by = std::move(by), .limit = limit});
  };
  view["runs"] = ToJsonArray(history(std::nullopt, kRunsShown).rows);
  view["days"] = ToJsonArray(history("day", kDaysShown).rows);
  std::map<std::string, int64_t> rules;
  for (const project::RowRule& rule : step.model.row_rules) {
    rules[rule.name] = 0;
  }
  for (const project::Audit& audit : step.model.audits) {
    rules[audit.name] = 0;
  }
  view["schema_changes"] = Json::array();
  const run::LoggedRuns runs = workspace.run_log().Read();
  for (const run::ModelResult* row : runs.ended) {
    if (row->model != name) {
      continue;
    }
    for (const auto& [rule, count] : row->violations) {
      rules[rule] += count;
    }
    if (!row->schema_change.empty()) {
      view["schema_changes"].push_back(row->ToJson());
    }
  }
  view["rules"] = rules;
}

void AddIntervals(run::Workspace& workspace, const run::Step& step, Json& view) {
  if (!step.uses_intervals()) {
    return;
  }
  const project::Schedule& schedule = step.model.schedule;
  const auto state = run::ScheduleState::FromJson(workspace.ProgressOf(step).schedule);
  const int64_t end =
      std::min(schedule.Floor(workspace.NowMicros()), schedule.end_micros.value_or(INT64_MAX));
  const int64_t start = schedule.start_micros.value_or(state.first_micros.value_or(end));
  const TimeRanges due(TimeRange{std::min(start, end), end});
  Json ranges = Json::array();
  for (const auto& [is_done, some] :
       {std::pair(true, state.done), std::pair(false, due.Without(state.done))}) {
    for (const TimeRange& range : some.ranges()) {
      ranges.push_back({{"done", is_done},
                        {"start_ms", range.start_micros / 1000},
                        {"end_ms", range.end_micros / 1000},
                        {"text", schedule.Show(TimeRanges(range))}});
    }
  }
  view["intervals"] = std::move(ranges);
}

void AddTable(run::Workspace& workspace, const run::Step& step, Json& view) {
  engine::Warehouse& warehouse = workspace.session().warehouse();
  const lake::TablePtr table = warehouse.TableNamed(step.model.name);
  const lake::SnapshotPtr snapshot = step.is_view() ? nullptr : warehouse.Pinned(table);
  if (!snapshot) {
    return;
  }
  for (const schema::Field& column : snapshot->schema()) {
    view["columns"].push_back({column.name, engine::SqlType(column.type)});
  }
  for (int64_t version = snapshot->version();
       version >= 0 && version > snapshot->version() - kVersionsShown &&
       !table->CommitDigest(version).empty();
       --version) {
    const lake::Commit commit = table->ReadCommit(version);
    const Json info = commit.info.is_object() ? commit.info : Json::object();
    view["versions"].push_back({{"version", version},
                                {"time_ms", info.value("timestamp", Json())},
                                {"operation", info.value("operation", Json())},
                                {"files_added", commit.adds.size()},
                                {"files_removed", commit.removes.size()}});
  }
}

void AddQuarantine(run::Workspace& workspace, const run::Step& step, Json& view) {
  engine::Session& session = workspace.session();
  const engine::TableName name = table::QuarantineName(step.model.name);
  const lake::SnapshotPtr snapshot =
      session.warehouse().Pinned(session.warehouse().TableNamed(name));
  if (!snapshot) {
    return;
  }
  Json rows = Json::array();
  for (const engine::Row& row : session.Query(fmt::format(
           "SELECT left(reason, 500), left(record, 2000), concat_ws(':', file_path, line) FROM {} "
           "ORDER BY batch DESC, file_path, line LIMIT {}",
           engine::QuoteTable(name), kRejectsShown))) {
    rows.push_back({OrNull(row[0]), OrNull(row[1]), OrNull(row[2])});
  }
  view["quarantine"] = {{"table", engine::DisplayName(name)},
                        {"count", table::CountLiveRows(session, engine::ScanSpec::Of(snapshot))},
                        {"rows", std::move(rows)}};
}

// For each column, those that feed it and those that it feeds, one model away.
void AddLineage(run::Workspace& workspace, const run::Step& step, Json& view) {
  run::Lineage lineage(workspace);
  const run::ModelLineage& own = lineage.Of(step);
  const auto shown = [](const run::ColumnRef& ref) {
    return Json{{"model", ref.is_outside ? Json() : Json(ref.table)}, {"text", ref.ToString()}};
  };
  std::map<std::string, Json> readers;
  for (const run::Step& other : workspace.pipeline().steps()) {
    const auto is_it = [&](const engine::TableUse& use) {
      return workspace.pipeline().Find(use.name) == &step;
    };
    if (std::ranges::none_of(other.Inputs(), is_it)) {
      continue;
    }
    for (const run::LineageEdge& edge : lineage.EdgesInto(other, false)) {
      if (edge.from.table == step.model.DisplayName()) {
        readers[Lower(edge.from.column)].push_back(shown(edge.to));
      }
    }
  }
  const std::vector<run::LineageEdge> edges = lineage.EdgesInto(step, false);
  for (const schema::Field& column : own.columns) {
    Json feeds = Json::array();
    for (const run::LineageEdge& edge : edges) {
      if (edge.to.column == column.name) {
        feeds.push_back(shown(edge.from));
      }
    }
    view["lineage"].push_back(
        {{"column", column.name}, {"from", std::move(feeds)}, {"to", readers[Lower(column.name)]}});
  }
  view["lineage_fault"] = OrNull(own.fault);
}

// As it is written, so that it shows no variable's value.
void AddText(run::Workspace& workspace, const run::Step& step, Json& view) {
  view["text"] = project::ReadProjectFile(workspace.session().storage(), workspace.config(),
                                          step.model.place.file);
}

}  // namespace

Json ModelView(run::Workspace& workspace, const run::Step& step) {
  workspace.session().warehouse().Refresh();
  Json view = {{"model", step.model.DisplayName()},
               {"file", step.model.place.file},
               {"description", OrNull(step.model.description)},
               {"faults", Json::array()}};
  for (const auto add : {AddText, AddRuns, AddIntervals, AddTable, AddLineage, AddQuarantine}) {
    try {
      add(workspace, step, view);
    } catch (const Error& error) {
      view["faults"].push_back(error.what());
    }
  }
  return view;
}

}  // namespace silt::web
