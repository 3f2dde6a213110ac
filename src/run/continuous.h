#pragma once

#include <atomic>
#include <chrono>
#include <map>

#include "run/runner.h"
#include "storage/watcher.h"

namespace silt::run {

// Runs the selected models in rounds: when a file arrives, and else after each pause.
class ContinuousRun {
 public:
  // Throws UsageError as Runner does.
  ContinuousRun(Workspace& workspace, const RunRequest& request, RunObserver& observer,
                std::chrono::milliseconds pause);

  // Returns once it has been stopped.
  void Run();
  // It starts no further batch. Any thread may call this.
  void Stop();

 private:
  using Clock = std::chrono::steady_clock;
  struct Rest {
    Clock::duration length{};
    Clock::time_point until;
  };

  void UpdateRest(const ModelResult& result);

  Workspace& workspace_;
  Runner runner_;
  std::chrono::milliseconds pause_;
  storage::Watcher watcher_;
  std::atomic<bool> is_stopping_ = false;
  int turns_ = 0;                      // Since DuckDB was started.
  std::map<std::string, Rest> rests_;  // Of the models whose last try failed.
};

}  // namespace silt::run
