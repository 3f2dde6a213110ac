#pragma once

#include <map>
#include <string>

#include "monitor/backlog_prober.h"
#include "monitor/size_meter.h"
#include "web/background_value.h"
#include "web/model_view.h"
#include "web/project_loader.h"

namespace silt::web {

// The server's answers about a project, as that is at the time. Any thread may ask, and a slow
// answer holds up no other. All calls throw Error.
class LiveProject {
 public:
  LiveProject(std::shared_ptr<storage::Storage> storage, const run::WorkspaceOptions& options)
      : loader_(std::move(storage), options) {}

  // These two also answer while the project has a mistake.
  Json Overview();
  // Null if there is no such model.
  Json Model(const std::string& name, const ViewRequest& request);
  std::string Metrics();

 private:
  using Clock = std::chrono::steady_clock;

  // With the backlogs that are known by the deadline.
  std::vector<monitor::ModelStatus> Status(const LoadedProject& project,
                                           Clock::time_point deadline);

  ProjectLoader loader_;
  TableViews table_views_;
  // Only the jobs of the two values below use these.
  monitor::BacklogProber prober_;
  monitor::SizeMeter meter_;
  BackgroundValue<std::map<std::string, monitor::Backlog>> backlogs_;
  BackgroundValue<std::map<std::string, monitor::TableSize>> sizes_;
};

}  // namespace silt::web
