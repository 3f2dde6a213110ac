#pragma once

#include <optional>
#include <string>
#include <vector>

#include "run/planning/run_options.h"
#include "run/workspace.h"

namespace silt::run {

struct RunRequest {
  std::vector<std::string> selectors;  // None for all models.
  bool full_refresh = false;
  bool compares = false;
  bool catches_up = false;  // See RunOptions::is_catching_up.
  // In a branch: whether edited models go on from clones of their tables.
  bool is_forward_only = false;
  std::optional<Window> window;
  // Whether the selected models redo the window, and their dependants follow.
  bool is_backfill = false;
  // native or spark, in place of the models' own.
  std::optional<std::string> engine;
};

struct Selected {
  size_t index = 0;  // Among the pipeline's steps.
  RunOptions options;
};

// The models that the request reaches, each after those that it reads. Throws UsageError if it has
// no meaning for them. In a branch, they are only its members.
std::vector<Selected> Select(const Workspace& workspace, const project::Graph& graph,
                             const RunRequest& request);

}  // namespace silt::run
