#pragma once

#include <string>
#include <vector>

#include "run/workspace.h"

namespace silt::run {

struct Finding {
  // A mistake, or a pattern that is sure to lose rows. Any other finding is a warning.
  bool is_error = false;
  std::string model;
  std::string message;  // The place, the cause and the remedy.
};

// The traps in a model's own text. Reads nothing, and does not open DuckDB.
std::vector<Finding> CheckText(const Step& step);

// The project's mistakes, and the traps in the selected models. Runs no query.
std::vector<Finding> CheckProject(Workspace& workspace, const std::vector<std::string>& selectors);

}  // namespace silt::run
