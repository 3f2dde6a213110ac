#include "web/model_view.h"

#include "base/strings.h"
#include "engine/sql/quote.h"
#include "run/checking/lineage.h"
#include "run/planning/intervals.h"
#include "web/run_views.h"

namespace silt::web {
namespace {

Json IntervalsView(run::Workspace& workspace, const run::Step& step) {
  const project::Schedule& schedule = step.model.schedule;
  const int64_t now_micros = workspace.NowMicros();
  const run::IntervalPlan plan(step,
                               run::ScheduleState::FromJson(workspace.ProgressOf(step).schedule),
                               run::RunOptions(), run::UpstreamChanges(), now_micros);
  const TimeRanges& done = plan.state().done;
  // Only what a run would write is missing. An interval that has ended may still wait for the cron.
  const TimeRanges missing = plan.todo().Without(done);
  const int64_t end = std::min(schedule.Floor(now_micros), schedule.end_micros.value_or(INT64_MAX));
  const TimeRanges ended(TimeRange{std::min(plan.state().first_micros.value_or(end), end), end});
  const TimeRanges early = ended.Without(done).Without(missing);
  Json ranges = Json::array();
  for (const auto& [state, some] : std::initializer_list<std::pair<const char*, const TimeRanges*>>{
           {"done", &done}, {"missing", &missing}, {"not yet due", &early}}) {
    for (const TimeRange& range : some->ranges()) {
      ranges.push_back({{"state", state},
                        {"start_ms", range.start_micros / 1000},
                        {"end_ms", range.end_micros / 1000},
                        {"text", schedule.Show(TimeRanges(range))}});
    }
  }
  return {{"intervals", std::move(ranges)}};
}

Json ColumnsView(const schema::Schema& schema) {
  Json columns = Json::array();
  for (const schema::Field& column : schema) {
    columns.push_back(Json::array({column.name, engine::SqlType(column.type)}));
  }
  return {{"columns", std::move(columns)}};
}

Json StoredColumnsView(engine::Warehouse& warehouse, const run::Step& step) {
  const lake::SnapshotPtr snapshot = warehouse.Pinned(warehouse.TableNamed(step.model.name));
  return snapshot ? ColumnsView(snapshot->schema()) : Json::object();
}

// For each column, those that feed it and those that it feeds, one model away.
Json LineageView(run::Workspace& workspace, const run::Step& step) {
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
  Json view = {{"lineage_fault", OrNull(own.fault)}};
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
  if (step.is_view() && own.has_known_types) {
    view.update(ColumnsView(own.columns));
  }
  return view;
}

// As it is written, so that it shows no variable's value.
Json TextView(run::Workspace& workspace, const run::Step& step) {
  return {{"text", project::ReadProjectFile(workspace.session().storage(), workspace.config(),
                                            step.model.place.file)}};
}

}  // namespace

Json ModelView(run::Workspace& workspace, const run::Step& step, const ViewRequest& request,
               TableViews& tables) {
  engine::Session& session = workspace.session();
  Json view = {{"model", step.model.DisplayName()},
               {"file", step.model.place.file},
               {"description", OrNull(step.model.description)},
               {"faults", Json::array()}};
  const auto add = [&](const std::function<Json()>& part) {
    try {
      view.update(part());
    } catch (const Error& error) {
      view["faults"].push_back(error.what());
    }
  };
  add([&] { return TextView(workspace, step); });
  add([&] {
    const run::LoggedRuns log = workspace.run_log().Read();
    return RunsView(step, RunsByModel(log)[step.model.DisplayName()], request.runs_page);
  });
  add([&] { return LineageView(workspace, step); });
  if (step.uses_intervals()) {
    add([&] { return IntervalsView(workspace, step); });
  }
  // A view has no sample, since even a few of its rows may take its whole query to compute.
  if (!step.is_view()) {
    add([&] { return StoredColumnsView(session.warehouse(), step); });
    add([&] { return tables.Sample(session, step, request.whole_value); });
    add([&] { return tables.Versions(session, step, request.versions_page); });
    add([&] {
      return tables.Quarantine(session, step, request.quarantine_page, request.whole_value);
    });
  }
  return view;
}

}  // namespace silt::web
