#pragma once

#include <chrono>
#include <map>
#include <string>
#include <vector>

#include "monitor/status.h"

namespace silt::monitor {

// Tells the project's alert targets when a model enters a state, and when it recovers. What holds,
// and what could not be delivered yet, is kept in the warehouse.
class Alerts {
 public:
  explicit Alerts(run::Workspace& workspace) : workspace_(workspace) {}

  // `news` are the rows of the run that has just ended, if one has.
  void Review(const std::vector<ModelStatus>& models, const std::vector<run::ModelResult>& news);
  // No model can run. The next review is the recovery.
  void ReportMistake(std::string_view message);

 private:
  // `judge` updates what is kept for a target.
  void Update(const std::function<void(const project::AlertTarget&, Json& kept)>& judge);
  void Flush(const project::AlertTarget& target, Json& outbox);

  run::Workspace& workspace_;
  // For the targets that have failed, by line: when they are next tried.
  std::map<int, std::chrono::steady_clock::time_point> rests_;
};

}  // namespace silt::monitor
