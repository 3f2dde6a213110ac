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

sources::Pending PendingOf(run::Workspace& workspace, const run::Step& step) {
  engine::Session& session = workspace.session();
  // In an object store, a folder without files is no different from none.
  if (const auto folder = step.source ? step.source->WatchedFolder(session) : std::nullopt;
      folder && !storage::IsUrl(*folder) && !session.storage().Stat(*folder)) {
    throw Error("{} does not exist. Check the source's path, and that it is mounted.",
                storage::Relative(workspace.config().folder, *folder));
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

const char* ModelStatus::state() const {
  if (failure) {
    return "failed";
  }
  if (is_stale || is_running) {
    return is_stale ? "stale" : "running";
  }
  if (step->source_traits().is_dropped) {
    return "dropped";
  }
  if (last && last->status == run::Status::kSkipped) {
    return "blocked";
  }
  if (mixed_since_version) {
    return "mixed";
  }
  return version || (step->is_view() && last) ? "ok" : "new";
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
  return {{"model", model},
          {"kind", step->model.kind.name()},
          {"state", state()},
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
          {"source_error", backlog ? OrNull(backlog->fault) : Json()}};
}

std::vector<ModelStatus> StatusOf(run::Workspace& workspace,
                                  const std::vector<std::string>& selectors) {
  std::vector<ModelStatus> models;
  for (const size_t index : workspace.CheckedGraph().Select(selectors)) {
    const run::Step& step = workspace.pipeline().steps()[index];
    ModelStatus& status =
        models.emplace_back(&step, step.model.DisplayName(), workspace.NowMicros());
    if (!step.is_view()) {
      ReadTable(workspace, status);
    }
  }
  // Under a branch, the warehouse's run log tells of the models that are no members.
  std::map<std::string, ModelStatus*> own;
  std::map<std::string, ModelStatus*> others;
  for (ModelStatus& status : models) {
    const run::Branch* branch = workspace.branch();
    (branch == nullptr || branch->Find(status.step->model.name) != nullptr ? own
                                                                           : others)[status.model] =
        &status;
  }
  ReadRuns(workspace.run_log(), own);
  if (!others.empty()) {
    run::RunLog log(workspace.session().storage(), workspace.config().warehouse);
    ReadRuns(log, others);
  }
  return models;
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
