#pragma once

#include <string>
#include <vector>

#include "base/workers.h"
#include "run/planning/selection.h"

// Which models may run at the same time, and how many.
namespace silt::run {

// What must be so before a model starts. Models go by their position in the selection.
struct Prerequisites {
  // The nearest selected models that it reads from, directly or through unselected ones.
  std::vector<size_t> inputs;
  // Earlier models that it shares a table with through the statements after a query. They must have
  // ended, whether or not they have failed.
  std::vector<size_t> predecessors;
  // No other model that names one of these may be running.
  std::vector<std::string> resources;
};

std::vector<Prerequisites> FindPrerequisites(const Pipeline& pipeline, const project::Graph& graph,
                                             const std::vector<Selected>& selection);

Workers::Limits LimitsFor(const engine::DatabaseOptions& options);

}  // namespace silt::run
