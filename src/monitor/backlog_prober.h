#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/workers.h"
#include "monitor/status.h"

namespace silt::monitor {

// Asks the models' sources what is pending, side by side, so that one that hangs holds up no other.
class BacklogProber {
 public:
  static constexpr std::chrono::seconds kUsualPatience{5};

  BacklogProber();
  BacklogProber(const BacklogProber&) = delete;
  BacklogProber& operator=(const BacklogProber&) = delete;
  // It does not wait for a source that has yet to answer.
  ~BacklogProber() { workers_.Abandon(); }

  // Gives the backlogs by the models' names. That of a source which has been silent for `patience`
  // has a fault that says so. Such a source is not asked again until it has answered, and the next
  // call gives that answer.
  std::map<std::string, Backlog> Ask(run::Workspace& workspace,
                                     const std::vector<const run::Step*>& steps,
                                     Workers::Clock::duration patience);
  void AddTo(run::Workspace& workspace, std::vector<ModelStatus>& models,
             Workers::Clock::duration patience = kUsualPatience);

 private:
  struct Probe {
    std::string model;
    std::shared_ptr<Backlog> answer;
  };

  void Collect(bool waits, std::map<std::string, Backlog>& backlogs);

  Workers workers_;
  size_t last_id_ = 0;
  std::map<size_t, Probe> probes_;  // Those under way, by the ids of their jobs.
};

}  // namespace silt::monitor
