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

  // Stores what the next review is to send, so that it outlasts a kill.
  void Note(const run::ModelResult& result);
  void Review(const std::vector<ModelStatus>& models);
  // No model can run. The next review is the recovery.
  void ReportMistake(std::string_view message);
  // Takes these models' errors, which may quote rows, out of the alerts that are yet to be sent.
  void EraseErrors(const std::set<std::string>& models);

 private:
  // `judge` updates what is kept for a target.
  void Update(const std::function<void(const project::AlertTarget&, Json& kept)>& judge,
              bool sends = true);
  std::set<std::string> Watched(const project::AlertTarget& target);
  void Flush(const project::AlertTarget& target, Json& outbox);

  run::Workspace& workspace_;
  // For the targets that have failed, by line: when they are next tried.
  std::map<int, std::chrono::steady_clock::time_point> rests_;
};

}  // namespace silt::monitor
