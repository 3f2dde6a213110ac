#include "monitor/status.h"

#include "base/strings.h"
#include "run/log/progress_summary.h"
#include "run/planning/agenda.h"
#include "run/planning/logic.h"
#include "storage/path.h"

namespace silt::monitor {
namespace {

Json TimeOrNull(const std::optional<int64_t>& micros) {
  return micros ? Json(FormatIsoTime(*micros) + "Z") : Json();
}

void ReadTable(run::Workspace& workspace, ModelStatus& status) {
  const run::Step& step = *status.step;
  try {
    const lake::TablePtr table = workspace.session().warehouse().TableNamed(step.model.name);
    status.version = table->LatestVersion();
    if (const auto progress =
            status.version ? table::ReadProgress(table, *status.version) : std::nullopt) {
      status.mark = run::SummarizeProgress(step, *progress);
      status.mixed_since_version =
          run::MixedSince(workspace.pipeline(), step, *progress, *status.version);
      status.fed_micros = progress->fed_micros;
      status.built_micros = run::ScheduleState::FromJson(progress->schedule).built_micros;
    }
  } catch (const Error& error) {
    status.failure = error.what();
  }
  const auto& allowed_ms = step.model.freshness_ms;
  const auto since = status.fed_micros ? status.fed_micros : status.built_micros;
  status.is_stale = allowed_ms && (!since || (status.now_micros - *since) / 1000 > *allowed_ms);
}

void ReadRuns(run::RunLog& log, const std::map<std::string, ModelStatus*>& models) {
  const auto keys = std::views::keys(models);
  std::set<std::string> names(keys.begin(), keys.end());
  const run::LoggedRuns runs = log.ReadNewest(names);
  for (const run::ModelResult* row : std::views::reverse(runs.ended)) {
    if (!names.contains(row->model)) {
      continue;
    }
    ModelStatus& status = *models.at(row->model);
    status.last = status.last ? status.last : *row;
    if (row->status != run::Status::kSkipped) {
      names.erase(row->model);
    }
    if (row->status == run::Status::kFailed && !status.failure) {
      status.failure = row->error;
    }
  }
  for (const auto& [name, status] : models) {
    status->is_running = std::ranges::count(runs.under_way, name, &run::ModelResult::model) > 0;
  }
}

std::optional<std::string> MissingFolder(run::Workspace& workspace, const run::Step& step) {
  engine::Session& session = workspace.session();
  const auto folder = step.source ? step.source->WatchedFolder(session) : std::nullopt;
  // In an object store, a folder without files is no different from none.
  if (!folder || storage::IsUrl(*folder) || session.storage().Stat(*folder)) {
    return std::nullopt;
  }
  return Redact(fmt::format("{} does not exist. Check the source's path, and that it is mounted.",
                            storage::Relative(workspace.config().folder, *folder)));
}

// It asks no server, so it cannot hang on one.
std::optional<std::string> MissingSource(run::Workspace& workspace, const run::Step& step) {
  if (step.source_traits().is_dropped) {
    return "its table was dropped from the database. silt drop removes the model.";
  }
  try {
    return MissingFolder(workspace, step);
  } catch (const Error& error) {
    return error.what();
  }
}

// Under a branch, only its members run, and the warehouse's run log tells of the other models.
bool RunsHere(const run::Workspace& workspace, const ModelStatus& status) {
  const run::Branch* branch = workspace.branch();
  return branch == nullptr || branch->Find(status.step->model.name) != nullptr;
}

bool WasSkipped(const ModelStatus& status) {
  return status.last && status.last->status == run::Status::kSkipped;
}

// What a run would find in the way of the models that read this one.
std::map<std::string, Obstacle> ObstaclesFrom(const ModelStatus& status) {
  if (!status.blocked_by.empty()) {
    return status.blocked_by;
  }
  if (status.failure) {
    return {{status.model, Obstacle::kFailed}};
  }
  if (!status.step->is_view() && !status.version && status.last && !status.last->version &&
      !WasSkipped(status)) {
    return {{status.model, Obstacle::kHasNoTable}};
  }
  return {};
}

// This goes by how the models upstream are now, since a model's own last run may be older than
// their failure, or than their recovery. `order` has each model after those that it reads.
void FindBlocked(const run::Workspace& workspace, const project::Graph& graph,
                 const std::vector<size_t>& order, std::map<size_t, ModelStatus>& models) {
  std::map<size_t, int64_t> last_ran_micros;  // Of the model, or of any upstream of it.
  for (const size_t index : order) {
    ModelStatus& status = models.at(index);
    int64_t& ran_micros = last_ran_micros[index];
    for (const size_t parent : graph.ParentsOf(index)) {
      if (RunsHere(workspace, models.at(parent)) == RunsHere(workspace, status)) {
        status.blocked_by.merge(ObstaclesFrom(models.at(parent)));
        ran_micros = std::max(ran_micros, last_ran_micros[parent]);
      }
    }
    std::vector<std::string> causes;
    for (const auto& [name, obstacle] : status.blocked_by) {
      causes.push_back(name + (obstacle == Obstacle::kFailed ? " failed" : " has no table yet"));
    }
    if (!causes.empty()) {
      status.blocked_reason = Join(causes, " and ");
    } else if (WasSkipped(status) && status.last->logged_micros >= ran_micros) {
      status.blocked_reason = status.last->reason;
    }
    if (status.last && !WasSkipped(status)) {
      ran_micros = std::max(ran_micros, status.last->logged_micros);
    }
  }
}

sources::Pending PendingOf(run::Workspace& workspace, const run::Step& step) {
  if (const auto missing = MissingFolder(workspace, step)) {
    throw Error("{}", *missing);
  }
  const run::RunOptions options;
  const run::Agenda agenda(workspace, step, options);
  if (agenda.intervals) {
    const TimeRanges& due = agenda.intervals->todo();
    if (due.empty()) {
      return {.items = 0};
    }
    const project::Schedule& schedule = step.model.schedule;
    const int64_t start = due.ranges()[0].start_micros;
    return {.has_work = true,
            .summary = schedule.Show(due),
            .items = schedule.Count(due),
            .since_ms = schedule.Widen({start, start + 1}).end_micros / 1000};
  }
  // Input is pending also while the model waits for its cron.
  if (step.source && !step.kind->traits().replaces_table()) {
    return agenda.OpenFeed(std::nullopt)->Preview();
  }
  if (agenda.progress.id == 0) {
    return {true, "first build"};
  }
  const run::Inputs inputs(workspace, step);
  const auto change = inputs.ChangeSince(agenda.progress.inputs);
  return {.has_work = change || !agenda.is_idle,
          .summary = change.value_or(Join(agenda.reasons, ": ")),
          .since_ms = inputs.OldestUnreadMillis(agenda.progress.inputs)};
}

}  // namespace

std::vector<std::string> ModelStatus::states() const {
  const bool is_dropped = step->source_traits().is_dropped;
  std::vector<std::string> names;
  for (const auto& [name, holds] : std::initializer_list<std::pair<const char*, bool>>{
           {"failed", failure.has_value()},
           {"stale", is_stale},
           {"running", is_running},
           {"dropped", is_dropped},
           {"unreachable", !is_dropped && source_error()},
           {"blocked", blocked_reason.has_value()},
           {"mixed", mixed_since_version.has_value()}}) {
    if (holds) {
      names.emplace_back(name);
    }
  }
  if (names.empty()) {
    names.emplace_back(version || (step->is_view() && last) ? "ok" : "new");
  }
  return names;
}

std::optional<std::string> ModelStatus::source_error() const {
  return missing_source || !backlog ? missing_source : backlog->fault;
}

std::optional<double> ModelStatus::lag_seconds() const {
  if (!backlog || backlog->fault) {
    return std::nullopt;
  }
  if (const auto since_ms = backlog->pending.since_ms) {
    return static_cast<double>(std::max<int64_t>((now_micros / 1000) - *since_ms, 0)) / 1000;
  }
  return backlog->pending.has_work ? std::nullopt : std::optional(0.0);
}

Json ModelStatus::ToJson() const {
  const auto& freshness_ms = step->model.freshness_ms;
  const bool is_known = backlog && !backlog->fault;
  const sources::Pending pending = is_known ? backlog->pending : sources::Pending();
  const auto blockers = std::views::keys(blocked_by);
  return {{"model", model},
          {"kind", step->model.kind.name()},
          {"state", states()[0]},
          {"states", states()},
          {"stale", is_stale},
          {"running", is_running},
          {"last_run_at", last ? TimeOrNull(last->started_micros) : Json()},
          {"last_status", last ? Json(run::NameOf(last->status)) : Json()},
          {"error", OrNull(failure)},
          {"last_rows_at", TimeOrNull(fed_micros)},
          {"freshness_seconds",
           freshness_ms ? Json(static_cast<double>(*freshness_ms) / 1000) : Json()},
          {"version", OrNull(version)},
          {"mark", mark},
          {"pending", pending.has_work ? Json(pending.summary) : Json()},
          {"pending_items", OrNull(pending.items)},
          {"pending_bytes", is_known ? Json(pending.bytes) : Json()},
          {"lag_seconds", OrNull(lag_seconds())},
          {"retained_log_bytes", OrNull(pending.retained_bytes)},
          {"rows_waiting", Member<int64_t>(mark, "waiting").value_or(0)},
          {"mixed_since_version", OrNull(mixed_since_version)},
          {"source_error", OrNull(source_error())},
          {"blocked_by", std::vector<std::string>(blockers.begin(), blockers.end())},
          {"blocked_reason", OrNull(blocked_reason)},
          {"live_rows", size ? Json(size->rows) : Json()},
          {"live_bytes", size ? Json(size->live_bytes) : Json()},
          {"total_bytes", size ? Json(size->total_bytes) : Json()}};
}

std::vector<ModelStatus> StatusOf(run::Workspace& workspace,
                                  const std::vector<std::string>& selectors) {
  return StatusOf(workspace, workspace.CheckedGraph(), selectors);
}

std::vector<ModelStatus> StatusOf(run::Workspace& workspace, const project::Graph& graph,
                                  const std::vector<std::string>& selectors) {
  // Whether a model is blocked depends on all that lies upstream of it, selected or not.
  const std::vector<size_t> selected = graph.Select(selectors);
  std::set<size_t> needed(selected.begin(), selected.end());
  std::vector<size_t> order = graph.Select({});
  for (const size_t index : std::views::reverse(order)) {
    if (needed.contains(index)) {
      needed.insert(graph.ParentsOf(index).begin(), graph.ParentsOf(index).end());
    }
  }
  std::erase_if(order, [&](size_t index) { return !needed.contains(index); });

  std::map<size_t, ModelStatus> models;
  std::map<std::string, ModelStatus*> own;
  std::map<std::string, ModelStatus*> others;
  for (const size_t index : order) {
    const run::Step& step = workspace.pipeline().steps()[index];
    ModelStatus& status = models[index] = {&step, step.model.DisplayName(), workspace.NowMicros()};
    if (!step.is_view()) {
      ReadTable(workspace, status);
      status.missing_source = MissingSource(workspace, step);
    }
    (RunsHere(workspace, status) ? own : others)[status.model] = &status;
  }
  ReadRuns(workspace.run_log(), own);
  if (!others.empty()) {
    run::RunLog log(workspace.session().storage(), workspace.config().warehouse);
    ReadRuns(log, others);
  }
  FindBlocked(workspace, graph, order, models);
  std::vector<ModelStatus> result;
  result.reserve(selected.size());
  for (const size_t index : selected) {
    result.push_back(std::move(models.at(index)));
  }
  return result;
}

Backlog BacklogOf(run::Workspace& workspace, const run::Step& step) {
  try {
    return {step.is_view() ? sources::Pending() : PendingOf(workspace, step)};
  } catch (const sources::RebuildNeeded& cause) {
    return {{true, fmt::format("a rebuild, since {}", cause.what())}};
  } catch (const engine::MissingTableError& error) {
    if (workspace.pipeline().Find(error.name) == nullptr) {
      return {.fault = error.what()};
    }
    return {{true, "first build, after " + engine::DisplayName(error.name)}};
  } catch (const std::exception& error) {
    return {.fault = error.what()};
  }
}

std::string ShowMark(const Json& mark) {
  const auto show = [](const Json& value) {
    const Json& one = value.is_array() && value.size() == 1 ? value[0] : value;
    return one.is_string() ? one.get<std::string>() : ReplaceAll(ToText(one), "\"", "");
  };
  std::vector<std::string> parts;
  for (const auto& [name, value] : mark.items()) {
    if (name == "intervals") {
      parts.push_back(fmt::format("done to {}{}", show(value.back()[1]),
                                  value.size() > 1 ? ", with gaps" : ""));
    } else if (!value.is_null()) {
      parts.push_back(name == "mark" ? show(value) : name + " " + show(value));
    }
  }
  return Join(parts, ", ");
}

std::string ShowTime(int64_t micros) {
  const std::string time = FormatIsoTime(micros);
  return ReplaceAll(time.substr(0, time.find('.')), "T", " ");
}

}  // namespace silt::monitor
