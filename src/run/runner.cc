#include "run/runner.h"

#include <chrono>

#include "base/clock.h"
#include "base/log.h"
#include "base/strings.h"
#include "run/check.h"
#include "run/model_run.h"
#include "run/notes.h"
#include "run/undo.h"
#include "run/view_run.h"
#include "sources/databases/abandoned_holds.h"

namespace silt::run {
namespace {

// The cause of a failure, after the place in the model's file.
std::string Explain(const Step& step, const std::exception& error) {
  const project::Model& model = step.model;
  if (dynamic_cast<const UsageError*>(&error) != nullptr ||
      dynamic_cast<const PlacedError*>(&error) != nullptr ||
      dynamic_cast<const python::FunctionError*>(&error) != nullptr) {
    return error.what();
  }
  project::Place place = model.place;
  if (const auto* sql = dynamic_cast<const engine::SqlError*>(&error)) {
    place.line = model.query_line + sql->LineIn(model.query, "@").value_or(1) - 1;
  }
  if (const auto* missing = dynamic_cast<const engine::MissingTableError*>(&error)) {
    for (const engine::TableUse& input : step.Inputs()) {
      place.line = input.name == missing->name ? input.line : place.line;
    }
  }
  return fmt::format("{}: {}", place.ToString(), error.what());
}

bool FollowsLog(const Step& step) {
  return step.source && step.model.source->name() == "CDC";
}

// So that a model with a long backlog does not hold up the others.
Orders InRound(Orders orders, const Round& round) {
  constexpr std::chrono::seconds kTurn(5);
  orders.should_yield = [&round, end = std::chrono::steady_clock::now() + kTurn] {
    return round.is_stopping || std::chrono::steady_clock::now() > end;
  };
  return orders;
}

}  // namespace

Runner::Runner(Workspace& workspace, const RunRequest& request, RunObserver& observer)
    : workspace_(workspace),
      observer_(observer),
      graph_(workspace.CheckedGraph()),
      order_(Select(workspace.pipeline(), graph_, request)),
      marks_(workspace),
      journal_(workspace.run_log()) {
  std::vector<std::string> names;
  names.reserve(order_.size());
  for (const Selected& selected : order_) {
    names.push_back(StepAt(selected.index).model.DisplayName());
    for (const Finding& finding : CheckText(StepAt(selected.index))) {
      if (finding.is_error) {
        Warn(fmt::format("{}: {}", finding.model, finding.message));
      }
    }
  }
  observer.Planned(names);
}

std::vector<ModelResult> Runner::Run(const Round* round) {
  states_.assign(workspace_.pipeline().steps().size(), std::nullopt);
  workspace_.run_pins.clear();
  marks_.BeginRun();
  const std::string run_id = RunLog::NewRunId();
  journal_.Begin();
  TendSlots();
  const auto is_stopping = [&] {
    return (round != nullptr && round->is_stopping) || workspace_.engine().is_cancelled();
  };
  const bool tells_all = round == nullptr || round->is_first;
  std::vector<ModelResult> results;
  for (const auto& [index, orders] : order_) {
    const Step& step = StepAt(index);
    const std::string name = step.model.DisplayName();
    std::set<size_t> seen;
    State& state = states_[index].emplace(StateOfInputs(index, seen));
    if (round != nullptr && round->resting.contains(name)) {
      state.obstacle = name + " failed";
    }
    // A backlog is not read in the order of time, so a watermark would leave rows of it behind.
    const bool waits = state.has_backlog && step.kind->traits().rejects_rows;
    if (is_stopping() || waits || (state.obstacle && !tells_all)) {
      continue;
    }
    observer_.Started(name);
    const auto start = std::chrono::steady_clock::now();
    ModelResult& result = results.emplace_back(run_id, name, workspace_.NowMicros());
    RunOne(step, round != nullptr ? InRound(orders, *round) : orders, state, result);
    result.seconds =
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    if (is_stopping() && result.status == Status::kFailed) {
      result.status = Status::kSkipped;
      result.reason = "stopped before its batch was committed";
      result.error.clear();
      result.exit_code = ExitCode::kDone;
    }
    const bool has_recovered = troubled_.erase(name) > 0;
    if (result.status == Status::kFailed || result.status == Status::kSkipped) {
      troubled_.insert(name);
    }
    const bool is_news =
        tells_all || has_recovered || result.has_committed || result.status != Status::kUnchanged;
    if (is_news) {
      journal_.Add(result);
    }
    observer_.Finished(result, is_news);
  }
  EndRun();
  return results;
}

// It stops no model if that fails.
void Runner::TendSlots() {
  constexpr std::chrono::hours kPause(1);
  const auto now = std::chrono::steady_clock::now();
  if (slots_tended_ && now - *slots_tended_ < kPause) {
    return;
  }
  slots_tended_ = now;
  std::set<std::string> followers;
  for (const Step& step : workspace_.pipeline().steps()) {
    if (FollowsLog(step)) {
      followers.insert(Lower(step.model.DisplayName()));
    }
  }
  try {
    sources::databases::ReleaseAbandonedHolds(workspace_.engine(), workspace_.config(), followers,
                                              workspace_.NowMicros());
  } catch (const Error& error) {
    Warn(fmt::format("the replication slots could not be looked after: {}", error.what()));
  }
}

// Looks through models that were not selected, too.
Runner::State Runner::StateOfInputs(size_t index, std::set<size_t>& seen) const {
  State state;
  for (const size_t parent : graph_.ParentsOf(index)) {
    if (seen.insert(parent).second) {
      const State above = states_[parent] ? *states_[parent] : StateOfInputs(parent, seen);
      state.changed = state.changed || above.changed;
      state.has_backlog = state.has_backlog || above.has_backlog;
      state.obstacle = state.obstacle ? state.obstacle : above.obstacle;
    }
  }
  return state;
}

void Runner::Work(const Step& step, Orders orders, const State& state, ModelResult& result) {
  // A server, or a function, may take long even when it has nothing new.
  const bool may_hang =
      step.model.function || (step.source && step.model.source->Find("connection") != nullptr);
  if (journal_.is_behind() || (!orders.should_yield && (may_hang || !journal_.is_begun()))) {
    journal_.Mark(result);
  }
  orders.before_batch = [&] { journal_.Mark(result); };
  if (step.is_view()) {
    RunView(workspace_, step, state.changed, result);
    marks_.Record(step, result);
    return;
  }
  const auto lock = LockModel(workspace_, step.model.name);
  if (const auto loss = orders.rebuild_reason ? WhatRebuildLoses(workspace_, step) : std::nullopt) {
    Warn(fmt::format("{}: {}. silt rewind undoes the refresh.", result.model, *loss));
  }
  RunStoredModel(workspace_, step, orders, result);
  if (FollowsLog(step) && result.is_full) {
    sources::databases::ClaimHolds(workspace_.engine(), workspace_.config(), result.model);
  }
  marks_.Record(step, result);
}

void Runner::RunOne(const Step& step, const Orders& orders, State& state, ModelResult& result) {
  if (state.obstacle) {
    result.status = Status::kSkipped;
    result.reason = *state.obstacle;
    return;
  }
  try {
    if (!marks_.IsQuiet(step, orders, result)) {
      Work(step, orders, state, result);
    }
    if (!step.is_view() && !result.version) {
      state.obstacle = result.model + " has no table yet";
    }
    state.has_backlog = state.has_backlog || result.has_more;
    state.changed = state.changed || result.status == Status::kChanged;
  } catch (const BusyError& error) {
    result.status = Status::kSkipped;
    result.reason = error.what();
    result.exit_code = error.exit_code();
    state.obstacle = "another run holds " + result.model;
  } catch (const std::exception& error) {
    const auto* known = dynamic_cast<const Error*>(&error);
    result.error = Explain(step, error);
    if (result.status == Status::kChanged && result.is_full && result.rows.deleted > 0 &&
        !step.kind->traits().replaces_table) {
      result.error +=
          "\nThe table holds the first batches of its rebuild. The next run goes on from there, "
          "and silt rewind goes back.";
    }
    result.status = Status::kFailed;
    result.exit_code = known != nullptr ? known->exit_code() : ExitCode::kFailed;
    state.obstacle = result.model + " failed";
  }
}

void Runner::EndRun() {
  journal_.End();
  try {
    if (!journal_.results().empty() && marks_.EndRun()) {
      workspace_.run_log().Tidy();
    }
  } catch (const storage::StorageError& error) {
    Warn(fmt::format("the run log could not be tidied: {}", error.what()));
  }
  observer_.Ended(journal_.results());
}

ExitCode ExitCodeOf(const std::vector<ModelResult>& results) {
  for (const ExitCode code : {ExitCode::kUsage, ExitCode::kFailed, ExitCode::kBusy}) {
    if (std::ranges::count(results, code, &ModelResult::exit_code) > 0) {
      return code;
    }
  }
  return ExitCode::kDone;
}

}  // namespace silt::run
