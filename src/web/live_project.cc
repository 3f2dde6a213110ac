#include "web/live_project.h"

#include "monitor/metrics.h"
#include "web/run_views.h"

namespace silt::web {
namespace {

using namespace std::chrono_literals;

std::vector<const run::Step*> AllSteps(const run::Workspace& workspace) {
  std::vector<const run::Step*> steps;
  for (const run::Step& step : workspace.pipeline().steps()) {
    steps.push_back(&step);
  }
  return steps;
}

}  // namespace

std::vector<monitor::ModelStatus> LiveProject::Status(const LoadedProject& project,
                                                      Clock::time_point deadline) {
  backlogs_.Refresh([this, fork = std::shared_ptr(project.workspace->Fork())](
                        const auto& /*stop*/) { return prober_.Ask(*fork, AllSteps(*fork), 2s); });
  const auto backlogs = backlogs_.Await(deadline);
  std::vector<monitor::ModelStatus> models =
      monitor::StatusOf(*project.workspace, project.graph, {});
  for (monitor::ModelStatus& status : models) {
    if (const auto found = backlogs.find(status.model); found != backlogs.end()) {
      status.backlog = found->second;
    }
  }
  return models;
}

Json LiveProject::Overview() {
  const LoadedProject project = loader_.Load();
  run::Workspace& workspace = *project.workspace;
  const Clock::time_point deadline = Clock::now() + 300ms;
  sizes_.Refresh([this, fork = std::shared_ptr(workspace.Fork())](const std::stop_token& stop) {
    return meter_.Measure(*fork, AllSteps(*fork), stop);
  });
  std::vector<monitor::ModelStatus> statuses = Status(project, deadline);
  const auto sizes = sizes_.Await(deadline);
  const run::LoggedRuns log = workspace.run_log().Read();
  std::map<std::string, Runs> runs = RunsByModel(log);
  Json models = Json::array();
  for (monitor::ModelStatus& status : statuses) {
    if (const auto found = sizes.find(status.model); found != sizes.end()) {
      status.size = found->second;
    }
    const project::Model& model = status.step->model;
    Json& row = models.emplace_back(status.ToJson());
    row["parents"] = project.graph.ParentNames(status.step - workspace.pipeline().steps().data());
    row["source"] = model.source ? Json(model.source->name()) : Json();
    row["mark"] = monitor::ShowMark(status.mark);
    row["rejected"] = RejectedRowsView(runs[status.model]);
  }
  return {{"project", workspace.config().name},     {"branch", OrNull(workspace.options().branch)},
          {"now_ms", workspace.NowMicros() / 1000}, {"mistake", OrNull(project.mistake)},
          {"is_partial", project.is_partial},       {"models", std::move(models)}};
}

Json LiveProject::Model(const std::string& name, const ViewRequest& request) {
  const LoadedProject project = loader_.Load();
  for (const run::Step& step : project.workspace->pipeline().steps()) {
    if (step.model.DisplayName() == name) {
      return ModelView(*project.workspace, step, request, table_views_);
    }
  }
  return {};
}

std::string LiveProject::Metrics() {
  const LoadedProject project = loader_.Load();
  if (project.mistake) {
    throw UsageError("{}", *project.mistake);
  }
  return monitor::MetricsOf(*project.workspace, Status(project, Clock::now() + 3s));
}

}  // namespace silt::web
