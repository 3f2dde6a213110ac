#include "run/executing/runner.h"

#include <algorithm>

#include "base/log.h"
#include "base/strings.h"
#include "run/branches/promotion.h"
#include "run/checking/check.h"
#include "sources/databases/abandoned_holds.h"
#include "sources/databases/client.h"

namespace silt::run {
namespace {

// In a round, a model then starts no further batch, and one that is under way is not waited for.
constexpr std::chrono::seconds kLongestTurn(5);

}  // namespace

Runner::Runner(Workspace& workspace, const RunRequest& request, RunObserver& observer)
    : workspace_(workspace),
      observer_(observer),
      clients_(std::make_shared<sources::databases::ClientPool>()),
      marks_(workspace),
      journal_(workspace.run_log()),
      workers_(LimitsFor(workspace.session().database().options())) {
  const project::Graph graph = workspace.CheckedGraph();
  selection_ = Select(workspace, graph, request);
  prerequisites_ = FindPrerequisites(workspace.pipeline(), graph, selection_);
  states_ = std::vector<ModelState>(selection_.size());
  std::vector<std::string> names;
  std::vector<const Step*> steps;
  for (size_t position = 0; position < selection_.size(); ++position) {
    names.push_back(steps.emplace_back(&StepAt(position))->model.DisplayName());
    for (const Finding& finding : CheckText(StepAt(position))) {
      if (finding.is_error) {
        Warn(fmt::format("{}: {}", finding.model, finding.message));
      }
    }
  }
  // A branch reads no log.
  logs_ = workspace.branch() == nullptr ? LogGroups(steps, prerequisites_) : LogGroups();
  observer.Planned(names);
}

bool Runner::is_stopping() const {
  return (round_ != nullptr && round_->is_stopping) || workspace_.session().is_cancelled();
}

std::vector<ModelResult> Runner::Run(const Round* round) {
  round_ = round;
  for (ModelState& state : states_) {
    state.outcome.reset();
    state.is_catching_up = state.is_catching_up && state.turn;
  }
  for (const size_t position : logs_.BeginRun(std::bind_front(&Runner::PhaseOf, this))) {
    const LogGroups::Log log = logs_.LogOf(position);
    const std::string name = StepAt(position).model.DisplayName();
    states_[position].outcome = Outcome{.is_held = !log->Has(name) || log->HasFailed(name)};
  }
  workspace_.ForgetRunPins();
  marks_.BeginRun();
  journal_.Begin();
  if (workspace_.branch() == nullptr) {
    TendSlots();
  }
  if (round != nullptr) {
    FinishPromotions(workspace_);
  }
  for (bool waits = false;; waits = true) {
    Collect(waits);
    const bool has_awaited = CarrySlowModels();
    const int64_t events_before = events_;
    do {
      StartWhatIsReady();
    } while (SettleLogs());
    if (!has_awaited && events_ == events_before) {
      logs_.EndRun(std::bind_front(&Runner::PhaseOf, this));
      return EndRun();
    }
  }
}

std::set<std::string> Runner::WindDown() {
  Collect(false);
  clients_->Clear();
  std::set<std::string> running;
  for (size_t position = 0; position < states_.size(); ++position) {
    if (states_[position].turn) {
      running.insert(states_[position].at_start.model);
    } else {
      selection_[position].options.cache->connection = nullptr;
    }
  }
  if (!results_.empty()) {
    EndRun();
  }
  return running;
}

std::optional<Runner::Outcome> Runner::OutcomeOfInputs(size_t position) const {
  Outcome all;
  for (const size_t earlier : prerequisites_[position].predecessors) {
    if (!states_[earlier].outcome && !states_[earlier].is_carried) {
      return std::nullopt;
    }
  }
  for (const size_t input : prerequisites_[position].inputs) {
    const ModelState& state = states_[input];
    if (state.is_carried) {
      // What it has committed since this model's last turn is taken in, or else two slow inputs
      // that never end in the same round would hold this model up for ever.
      all.is_held = all.is_held || state.succeeded_at <= states_[position].started_at;
      all.has_backlog = true;
      continue;
    }
    if (!state.outcome || !logs_.IsSettled(input)) {
      return std::nullopt;
    }
    all.changed = all.changed || state.outcome->changed;
    all.has_backlog = all.has_backlog || state.outcome->has_backlog;
    all.is_held = all.is_held || state.outcome->is_held;
    all.obstacle = all.obstacle ? all.obstacle : state.outcome->obstacle;
  }
  return all;
}

const Runner::ModelState* Runner::FindRival(size_t position) const {
  const std::vector<std::string>& needed = prerequisites_[position].resources;
  for (size_t other = 0; !needed.empty() && other < states_.size(); ++other) {
    if (states_[other].turn &&
        std::ranges::find_first_of(needed, prerequisites_[other].resources) != needed.end()) {
      return &states_[other];
    }
  }
  return nullptr;
}

LogGroups::Phase Runner::PhaseOf(size_t position) const {
  const ModelState& state = states_[position];
  if (state.turn) {
    return state.is_carried ? LogGroups::Phase::kCarried : LogGroups::Phase::kDue;
  }
  if (round_ != nullptr && round_->resting.contains(StepAt(position).model.DisplayName())) {
    return LogGroups::Phase::kResting;
  }
  return state.outcome ? LogGroups::Phase::kEnded : LogGroups::Phase::kDue;
}

bool Runner::SettleLogs() {
  const auto catch_up = [this](size_t position) {
    ModelState& state = states_[position];
    state.of_inputs = std::exchange(state.outcome, std::nullopt).value();
    state.is_catching_up = true;
  };
  const auto give_up = [this](size_t position) {
    const std::string name = StepAt(position).model.DisplayName();
    states_[position].outcome->obstacle = name + " failed";
    states_[position].succeeded_at = 0;
    logs_.LogOf(position)->NoteFailure(name);
    Report(position, {.model = name,
                      .started_micros = workspace_.NowMicros(),
                      .status = Status::kFailed,
                      .error = "it is behind the other tables of its connection, which keep being "
                               "compared with newer snapshots. Remove the cause that they name.",
                      .exit_code = ExitCode::kFailed});
  };
  return logs_.Settle(std::bind_front(&Runner::PhaseOf, this), catch_up, give_up);
}

// A model comes after all that it waits for, so one pass settles what can be settled.
void Runner::StartWhatIsReady() {
  for (size_t position = 0; position < states_.size() && workers_.HasRoom() && !is_stopping();
       ++position) {
    ModelState& state = states_[position];
    std::optional<Outcome> of_inputs =
        state.turn || state.outcome ? std::nullopt : OutcomeOfInputs(position);
    const ModelState* rival = of_inputs ? FindRival(position) : nullptr;
    if (!of_inputs || (rival != nullptr && !rival->is_carried)) {
      continue;
    }
    const Step& step = StepAt(position);
    const std::string name = step.model.DisplayName();
    // A backlog is not read in the order of time, so a watermark would leave rows of it behind.
    of_inputs->is_held = of_inputs->is_held || rival != nullptr ||
                         (of_inputs->has_backlog && step.kind->traits().has_watermark()) ||
                         (round_ != nullptr && round_->resting.contains(name));
    if (!of_inputs->is_held && !of_inputs->obstacle) {
      Start(position, *of_inputs);
      continue;
    }
    state.outcome = of_inputs;
    // A continuous run reports the skip once, and not in each round for which the obstacle lasts.
    if (of_inputs->obstacle && !state.is_troubled) {
      Report(position, {.model = name,
                        .started_micros = workspace_.NowMicros(),
                        .status = Status::kSkipped,
                        .reason = *of_inputs->obstacle});
    }
  }
}

void Runner::Start(size_t position, const Outcome& of_inputs) {
  RunOptions options = selection_[position].options;
  ModelState& state = states_[position];
  options.clients = clients_;
  options.shared_log = state.log = logs_.LogOf(position);
  if (state.is_catching_up) {
    options.is_catching_up = true;
    options.rebuild_reason.reset();
    options.compares = false;
  } else {
    state.of_inputs = of_inputs;
  }
  if (round_ != nullptr) {
    // One that shares a log must get as far as the others.
    const auto end =
        state.log ? Workers::Clock::time_point::max() : Workers::Clock::now() + kLongestTurn;
    options.should_yield = [&is_stopping = round_->is_stopping, end] {
      return is_stopping || Workers::Clock::now() > end;
    };
  }
  state.turn = std::make_unique<Turn>(workspace_, StepAt(position), std::move(options),
                                      of_inputs.changed, marks_, journal_);
  state.at_start = state.turn->result();
  state.started_at = ++events_;
  state.awaited_until = Workers::Clock::now() + kLongestTurn;
  observer_.Started(state.at_start.model, state.turn->session());
  workers_.Start(
      position, [turn = state.turn.get()] { turn->Take(); },
      [&state, wake = round_ != nullptr ? round_->wake : nullptr] {
        if (state.is_carried) {
          wake();
        }
      });
}

void Runner::Collect(bool waits) {
  for (const size_t position : workers_.Collect(waits)) {
    ModelState& state = states_[position];
    ModelResult result = state.turn->result();
    Outcome& outcome = state.outcome.emplace(state.of_inputs);
    outcome.changed = outcome.changed || result.status == Status::kChanged;
    outcome.has_backlog = outcome.has_backlog || result.has_more;
    if (result.exit_code == ExitCode::kBusy) {
      outcome.obstacle = "another run holds " + result.model;
    } else if (result.status == Status::kFailed) {
      outcome.obstacle = result.model + " failed";
    } else if (!StepAt(position).is_view() && !result.version) {
      outcome.obstacle = result.model + " has no table yet";
    }
    if (const LogGroups::Log log = std::move(state.log)) {
      if (result.exit_code != ExitCode::kDone) {
        log->NoteFailure(result.model);
      }
      // The others have gone on during its first load, and it joins them in the next round.
      outcome.is_held = outcome.is_held || log != logs_.LogOf(position);
    }
    state.succeeded_at = outcome.obstacle ? 0 : ++events_;
    if (is_stopping() && result.status == Status::kFailed) {
      result.status = Status::kSkipped;
      result.reason = "stopped before its batch was committed";
      result.error.clear();
      result.exit_code = ExitCode::kDone;
    }
    Report(position, std::move(result));
    state.turn.reset();
    state.is_carried = false;
  }
}

void Runner::Report(size_t position, ModelResult result) {
  ModelState& state = states_[position];
  result.run_id = journal_.run_id();
  const bool is_news = !state.has_reported || state.is_troubled || result.has_committed() ||
                       result.status != Status::kUnchanged;
  state.has_reported = true;
  state.is_troubled = result.status == Status::kFailed || result.status == Status::kSkipped;
  journal_.Finish(result, is_news);
  observer_.Finished(result, is_news);
  // A model that has caught up has had two turns.
  if (const auto first = results_.find(position); first != results_.end()) {
    result.Add(first->second);
    result.seconds += first->second.seconds;
    result.batches += first->second.batches;
    result.is_full = result.is_full || first->second.is_full;
    if (result.status == Status::kUnchanged) {
      result.status = first->second.status;
      result.reason = first->second.reason;
    }
  }
  results_[position] = std::move(result);
}

bool Runner::CarrySlowModels() {
  constexpr std::chrono::seconds kHungAfter(1);
  bool has_awaited = false;
  for (size_t position = 0; position < states_.size(); ++position) {
    ModelState& state = states_[position];
    if (!state.turn) {
      continue;
    }
    if (round_ != nullptr && !state.is_carried &&
        (workers_.IdleTime(position) >= kHungAfter ||
         Workers::Clock::now() >= state.awaited_until + kHungAfter)) {
      state.is_carried = true;
      journal_.MarkOnce(state.at_start);
    }
    has_awaited = has_awaited || !state.is_carried || is_stopping();
  }
  // Without room, the models that have yet to start would never get their turn.
  return has_awaited || !workers_.HasRoom();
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
    if (step.source_traits().holds_database_log) {
      followers.insert(Lower(step.model.DisplayName()));
    }
  }
  try {
    sources::databases::ReleaseAbandonedHolds(workspace_.session(), workspace_.config(), followers,
                                              workspace_.NowMicros());
  } catch (const Error& error) {
    Warn(fmt::format("the replication slots could not be looked after: {}", error.what()));
  }
}

std::vector<ModelResult> Runner::EndRun() {
  const std::vector<ModelResult> news = journal_.End();
  try {
    if (!news.empty() && marks_.EndRun()) {
      workspace_.run_log().Tidy();
      workspace_.RemoveExpiredBranches();
    }
  } catch (const storage::StorageError& error) {
    Warn(fmt::format("the run log or the branches could not be tidied: {}", error.what()));
  }
  observer_.Ended(news);
  std::vector<ModelResult> results;
  std::ranges::move(std::views::values(results_), std::back_inserter(results));
  results_.clear();
  return results;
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
