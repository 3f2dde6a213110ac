#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <string>
#include <vector>

#include "run/journal.h"
#include "run/quiet_marks.h"
#include "run/selection.h"

namespace silt::run {

// Is told how a run goes, on the run's thread.
class RunObserver {
 public:
  virtual ~RunObserver() = default;
  virtual void Planned(const std::vector<std::string>& /*models*/) {}
  virtual void Started(const std::string& /*model*/) {}
  // `is_news` is false for a model that had nothing to do in a later round of a continuous run.
  virtual void Finished(const ModelResult& /*result*/, bool /*is_news*/) {}
  // The run or round is in the run log, with these rows.
  virtual void Ended(const std::vector<ModelResult>& /*news*/) {}
};

// How a run differs that is one of many in a row.
struct Round {
  bool is_first = true;
  // The models that have failed, and are not to be tried again yet.
  std::set<std::string> resting;
  const std::atomic<bool>& is_stopping;
};

// Runs the selected models, each after those that it reads. A failed model keeps its table and
// progress, its dependants are skipped, and the others run.
class Runner {
 public:
  // Throws UsageError, before anything is written, if the project has a mistake.
  Runner(Workspace& workspace, const RunRequest& request, RunObserver& observer);

  // A round leaves out the models that rest, and their dependants.
  std::vector<ModelResult> Run(const Round* round = nullptr);
  const std::vector<Selected>& selected() const { return order_; }

 private:
  struct State {
    bool changed = false;
    bool has_backlog = false;  // Whether it, or a model above it, has yielded before it was done.
    std::optional<std::string> obstacle;  // Why its dependants cannot run.
  };

  const Step& StepAt(size_t index) const { return workspace_.pipeline().steps()[index]; }
  State StateOfInputs(size_t index, std::set<size_t>& seen) const;
  void TendSlots();
  void EndRun();
  void RunOne(const Step& step, const Orders& orders, State& state, ModelResult& result);
  void Work(const Step& step, Orders orders, const State& state, ModelResult& result);

  Workspace& workspace_;
  RunObserver& observer_;
  project::Graph graph_;
  std::vector<Selected> order_;
  std::vector<std::optional<State>> states_;
  QuietMarks marks_;
  Journal journal_;
  std::set<std::string> troubled_;  // The models that have not run since they failed.
  std::optional<std::chrono::steady_clock::time_point> slots_tended_;
};

ExitCode ExitCodeOf(const std::vector<ModelResult>& results);

}  // namespace silt::run
