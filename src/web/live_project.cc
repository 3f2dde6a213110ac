#include "web/live_project.h"

#include "monitor/backlog_prober.h"
#include "monitor/metrics.h"
#include "storage/pattern.h"
#include "web/model_view.h"

namespace silt::web {

using namespace std::chrono_literals;

run::Workspace& LiveProject::Reloaded::Get() {
  const std::string fingerprint = run::ProjectFingerprint(*storage_, options_.folder);
  if (!workspace_ || fingerprint != fingerprint_ || workspace_->HasOutdatedViews() ||
      (workspace_->branch() != nullptr && workspace_->branch()->IsOutdated()) ||
      std::ranges::any_of(workspace_->pipeline().table_sets(), &run::ExpandedSet::IsOutdated)) {
    workspace_ = std::make_unique<run::Workspace>(storage_, options_);
    fingerprint_ = fingerprint;
  }
  return *workspace_;
}

LiveProject::LiveProject(std::shared_ptr<storage::Storage> storage,
                         const run::WorkspaceOptions& options)
    : project_(storage, options), probed_(std::move(storage), options) {
  project_.Get().config();
  prober_ = std::jthread(std::bind_front(&LiveProject::KeepProbing, this));
}

void LiveProject::KeepProbing(const std::stop_token& ended) {
  monitor::BacklogProber prober;
  std::unique_lock lock(probe_mutex_);
  while (probe_changed_.wait(lock, ended, [&] { return wants_probe_; }) &&
         !ended.stop_requested()) {
    const Clock::time_point start = Clock::now();
    lock.unlock();
    try {
      run::Workspace& workspace = probed_.Get();
      std::vector<const run::Step*> steps;
      for (const run::Step& step : workspace.pipeline().steps()) {
        steps.push_back(&step);
      }
      auto backlogs = prober.Ask(workspace, steps, 2s);
      lock.lock();
      backlogs_ = std::move(backlogs);
    } catch (const std::exception&) {
      lock.lock();
      backlogs_.clear();  // Whoever asks meets the same fault in the project.
    }
    // Probing takes at most a fifth of the time.
    probed_until_ = Clock::now() + std::clamp<Clock::duration>(4 * (Clock::now() - start), 2s, 60s);
    wants_probe_ = false;
    probe_changed_.notify_all();
  }
}

void LiveProject::AwaitBacklogs(Clock::duration most) {
  std::unique_lock lock(probe_mutex_);
  if (Clock::now() > probed_until_) {
    wants_probe_ = true;
    probe_changed_.notify_all();
    probe_changed_.wait_for(lock, most, [&] { return !wants_probe_; });
  }
}

std::vector<monitor::ModelStatus> LiveProject::Status(run::Workspace& workspace) {
  std::vector<monitor::ModelStatus> models = monitor::StatusOf(workspace, {});
  const std::scoped_lock lock(probe_mutex_);
  for (monitor::ModelStatus& status : models) {
    if (const auto found = backlogs_.find(status.model); found != backlogs_.end()) {
      status.backlog = found->second;
    }
  }
  return models;
}

Json LiveProject::Overview() {
  AwaitBacklogs(300ms);
  const std::scoped_lock lock(project_mutex_);
  run::Workspace& workspace = project_.Get();
  const project::Graph graph = workspace.CheckedGraph();
  Json models = Json::array();
  for (const monitor::ModelStatus& status : Status(workspace)) {
    const project::Model& model = status.step->model;
    Json& row = models.emplace_back(status.ToJson());
    row["parents"] = graph.ParentNames(status.step - workspace.pipeline().steps().data());
    row["source"] = model.source ? Json(model.source->name()) : Json();
    row["mark"] = monitor::ShowMark(status.mark);
    row["reason"] = status.last ? TextOrNull(status.last->reason) : Json();
  }
  return {{"project", workspace.config().name},
          {"branch", OrNull(workspace.options().branch)},
          {"now_ms", workspace.NowMicros() / 1000},
          {"models", std::move(models)}};
}

Json LiveProject::Model(const std::string& name) {
  const std::scoped_lock lock(project_mutex_);
  run::Workspace& workspace = project_.Get();
  for (const run::Step& step : workspace.pipeline().steps()) {
    if (step.model.DisplayName() == name) {
      return ModelView(workspace, step);
    }
  }
  return {};
}

std::string LiveProject::Metrics() {
  AwaitBacklogs(3s);
  const std::scoped_lock lock(project_mutex_);
  run::Workspace& workspace = project_.Get();
  return monitor::MetricsOf(workspace, Status(workspace));
}

}  // namespace silt::web
