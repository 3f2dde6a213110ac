#pragma once

#include <chrono>

#include "monitor/alerts.h"
#include "monitor/backlog_prober.h"
#include "run/executing/runner.h"

namespace silt::monitor {

// Follows a run, sends the project's alerts, and writes its metrics file. It passes all on to
// `next`. What goes wrong with that is only a warning.
class Monitor final : public run::RunObserver {
 public:
  // Throws UsageError, after telling of it, if the project has a mistake.
  Monitor(run::Workspace& workspace, run::RunObserver& next);

  void Planned(const std::vector<std::string>& models) override;
  void Started(const std::string& model, const engine::Session& session) override {
    next_.Started(model, session);
  }
  void Finished(const run::ModelResult& result, bool is_news) override;
  void Ended(const std::vector<run::ModelResult>& news) override;

  // Sends the alerts and writes the metrics without a run. It asks the sources how they are.
  void Notify();

 private:
  using Clock = std::chrono::steady_clock;

  // If the project has a file for them.
  void WriteMetrics(const std::function<std::string()>& text);

  run::Workspace& workspace_;
  run::RunObserver& next_;
  Alerts alerts_;
  BacklogProber prober_;
  // For a continuous run.
  Clock::time_point next_review_;
  Clock::time_point next_metrics_;
};

std::vector<run::ModelResult> RunWatched(run::Workspace& workspace, const run::RunRequest& request,
                                         run::RunObserver& observer);

}  // namespace silt::monitor
