#include "monitor/monitor.h"

#include "base/log.h"
#include "monitor/metrics.h"
#include "run/branches/branch_run.h"
#include "storage/path.h"

namespace silt::monitor {
namespace {

void OrWarn(std::string_view failure, const std::function<void()>& work) {
  try {
    work();
  } catch (const std::exception& error) {
    Warn(fmt::format("{}: {}", failure, error.what()));
  }
}

}  // namespace

Monitor::Monitor(run::Workspace& workspace, run::RunObserver& next)
    : workspace_(workspace), next_(next), alerts_(workspace) {
  if (workspace.config().alerts.empty() && workspace.config().metrics_file.raw.empty()) {
    return;
  }
  try {
    workspace.CheckedGraph();
  } catch (const UsageError& mistake) {
    OrWarn("no alerts were sent", [&] { alerts_.ReportMistake(mistake.what()); });
    WriteMetrics([&] { return MetricsOfMistake(workspace); });
    throw;
  }
}

// A run that was killed could not tell of that itself, and neither may this one.
void Monitor::Planned(const std::vector<std::string>& models) {
  next_.Planned(models);
  if (!workspace_.config().alerts.empty()) {
    OrWarn("no alerts were sent", [&] {
      std::vector<ModelStatus> failed = StatusOf(workspace_, {});
      std::erase_if(failed, [](const ModelStatus& status) { return !status.failure; });
      alerts_.Review(failed);
    });
  }
}

void Monitor::Finished(const run::ModelResult& result, bool is_news) {
  OrWarn("an alert may be lost", [&] { alerts_.Note(result); });
  next_.Finished(result, is_news);
}

void Monitor::Ended(const std::vector<run::ModelResult>& news) {
  using namespace std::chrono_literals;
  next_.Ended(news);
  if (!workspace_.config().alerts.empty() && (!news.empty() || Clock::now() >= next_review_)) {
    OrWarn("no alerts were sent", [&] { alerts_.Review(StatusOf(workspace_, {})); });
    next_review_ = Clock::now() + 5s;
  }
  if (Clock::now() >= next_metrics_) {
    WriteMetrics([&] {
      std::vector<ModelStatus> models = StatusOf(workspace_, {});
      // A continuous run starts no model meanwhile.
      const bool is_first = next_metrics_ == Clock::time_point();
      prober_.AddTo(workspace_, models, is_first ? BacklogProber::kUsualPatience : 1s);
      return MetricsOf(workspace_, models);
    });
    next_metrics_ = Clock::now() + 15s;
  }
}

void Monitor::Notify() {
  if (workspace_.config().alerts.empty() && workspace_.config().metrics_file.raw.empty()) {
    return;
  }
  std::vector<ModelStatus> models = StatusOf(workspace_, {});
  prober_.AddTo(workspace_, models);
  OrWarn("no alerts were sent", [&] { alerts_.Review(models); });
  WriteMetrics([&] { return MetricsOf(workspace_, models); });
}

void Monitor::WriteMetrics(const std::function<std::string()>& text) {
  const project::Config& config = workspace_.config();
  if (!config.metrics_file.raw.empty()) {
    OrWarn("the metrics were not written", [&] {
      workspace_.session().storage().Replace(
          storage::Resolve(config.folder, config.metrics_file.Resolve()), text());
    });
  }
}

std::vector<run::ModelResult> RunWatched(run::Workspace& workspace, const run::RunRequest& request,
                                         run::RunObserver& observer) {
  // A branch sends no alerts and writes no metrics.
  if (workspace.branch() != nullptr) {
    return run::RunBranch(workspace, request, observer);
  }
  Monitor monitor(workspace, observer);
  return run::Runner(workspace, request, monitor).Run();
}

}  // namespace silt::monitor
