#pragma once

#include <optional>
#include <string>
#include <vector>

#include "run/workspace.h"

namespace silt::monitor {

// The options of silt history, as they were typed.
struct HistoryRequest {
  std::vector<std::string> selectors;
  std::optional<std::string> since;
  std::optional<std::string> until;
  std::optional<std::string> at;
  std::optional<std::string> by;  // day or model
  std::optional<size_t> limit;
};

struct History {
  std::vector<run::ModelResult> rows;  // Oldest first.
  size_t left_out = 0;                 // By the limit.
};

// Throws UsageError.
History HistoryOf(run::Workspace& workspace, const HistoryRequest& request);

}  // namespace silt::monitor
