#pragma once

#include <atomic>
#include <chrono>
#include <set>
#include <string>
#include <vector>

#include "run/executing/log_groups.h"
#include "run/executing/turn.h"

namespace silt::run {

// Is told how a run goes, on the thread that has called Runner::Run.
class RunObserver {
 public:
  virtual ~RunObserver() = default;
  virtual void Planned(const std::vector<std::string>& /*models*/) {}
  // The session lives until the model has finished.
  virtual void Started(const std::string& /*model*/, const engine::Session& /*session*/) {}
  // `is_news` is false for a model that had nothing to do in a later round of a continuous run.
  virtual void Finished(const ModelResult& /*result*/, bool /*is_news*/) {}
  // The run or round is in the run log, with these rows.
  virtual void Ended(const std::vector<ModelResult>& /*news*/) {}
};

// How a run differs that is one of many in a row.
struct Round {
  // The models that are not to start: those that have failed and are not due to be tried again, and
  // those that another runner is still running.
  std::set<std::string> resting;
  const std::atomic<bool>& is_stopping;
  // It is called, on any thread, when a model ends that its round did not wait for.
  std::function<void()> wake;
};

// Runs the selected models, each after those that it reads, and independent ones at the same time.
// A failed model keeps its table and progress, its dependants are skipped, and the others run.
class Runner {
 public:
  // Throws UsageError, before anything is written, if the project has a mistake.
  Runner(Workspace& workspace, const RunRequest& request, RunObserver& observer);

  // Gives the results in the order of the selection. A round leaves out the models that rest, and
  // their dependants. It does not wait for a model that hangs or takes long: that goes on, and the
  // round in which it ends gives its result.
  std::vector<ModelResult> Run(const Round* round = nullptr);
  // For a runner that will have no further round. It closes the connections of its models, reports
  // those that have ended meanwhile, and returns the names of those that are still running.
  std::set<std::string> WindDown();

  bool is_running() const { return !workers_.empty(); }
  const std::vector<Selected>& selected() const { return selection_; }

 private:
  // What a model, with all above it, means for its dependants in this run.
  struct Outcome {
    bool changed = false;
    bool has_backlog = false;             // Whether one has yielded, or is not done yet.
    bool is_held = false;                 // Whether they must wait for a later round.
    std::optional<std::string> obstacle;  // Why they cannot run.
  };
  struct ModelState {
    std::unique_ptr<Turn> turn;  // While the model is running.
    ModelResult at_start;
    Workers::Clock::time_point awaited_until;
    std::atomic<bool> is_carried = false;  // Whether a round has stopped waiting for that turn.
    Outcome of_inputs;                     // As it was when the turn began.
    std::optional<Outcome> outcome;        // Once the model is done with for this run.
    LogGroups::Log log;                    // The one that the turn reads, if it reads one.
    // Whether it has had a turn in this run, and must only catch up with others on the same log.
    bool is_catching_up = false;
    bool has_reported = false;
    bool is_troubled = false;  // Whether it has not run since it failed.
    // By `events_`: when it last started, and when it last ended unless it has failed since.
    int64_t started_at = 0;
    int64_t succeeded_at = 0;
  };

  const Step& StepAt(size_t position) const {
    return workspace_.pipeline().steps()[selection_[position].index];
  }
  bool is_stopping() const;
  // Nothing while the model must wait for another.
  std::optional<Outcome> OutcomeOfInputs(size_t position) const;
  // Null unless a running model has a resource that this one needs.
  const ModelState* FindRival(size_t position) const;
  LogGroups::Phase PhaseOf(size_t position) const;
  // Returns whether that lets more models start.
  bool SettleLogs();
  void StartWhatIsReady();
  void Start(size_t position, const Outcome& of_inputs);
  void Collect(bool waits);
  void Report(size_t position, ModelResult result);
  // Returns whether the run must wait for any of the running models.
  bool CarrySlowModels();
  void TendSlots();
  std::vector<ModelResult> EndRun();

  Workspace& workspace_;
  RunObserver& observer_;
  std::vector<Selected> selection_;
  std::vector<Prerequisites> prerequisites_;
  LogGroups logs_;
  std::shared_ptr<sources::databases::ClientPool> clients_;
  QuietMarks marks_;
  Journal journal_;
  const Round* round_ = nullptr;
  std::map<size_t, ModelResult> results_;  // Of this run, by position.
  int64_t events_ = 0;
  std::optional<std::chrono::steady_clock::time_point> slots_tended_;
  std::vector<ModelState> states_;  // By position.
  Workers workers_;                 // It comes last, so that its threads end first.
};

ExitCode ExitCodeOf(const std::vector<ModelResult>& results);

}  // namespace silt::run
