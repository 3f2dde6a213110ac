#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "run/planning/selection.h"

namespace silt::run {

// What a run would do to one model.
struct ModelPlan {
  enum class Action : uint8_t { kNone, kBuild, kRebuild, kUpdate, kCheck, kFail };

  std::string model;
  Action action = Action::kNone;
  std::string reason;
  // The parts of the definition that were edited, and what that does to the table's columns.
  std::vector<std::string> edits;
  std::vector<std::string> column_changes;
  std::optional<int64_t> mixed_since_version;  // See MixedSince.
  std::optional<int64_t> batches;
  // At most. Unknown where a model upstream has yet to run.
  std::optional<int64_t> bytes_to_read;

  const char* action_name() const;
  Json ToJson() const;
};

// Writes nothing. Throws UsageError if the project has a mistake.
std::vector<ModelPlan> PlanModels(Workspace& workspace, const RunRequest& request);

}  // namespace silt::run
