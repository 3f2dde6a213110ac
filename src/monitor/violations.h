#pragma once

#include <map>
#include <string>
#include <vector>

#include "run/log/model_result.h"
#include "run/pipeline.h"

namespace silt::monitor {

// How many rows have broken each constraint or audit over these runs of the model, which must come
// oldest first. A run logs all that it has found, but some runs check rows that an earlier one has
// checked: a retry of a failed batch, a rebuild, and an audit of the whole table. Those add only
// what exceeds the earlier count.
std::map<std::string, int64_t> CountViolations(const run::Step& step,
                                               const std::vector<const run::ModelResult*>& runs);

}  // namespace silt::monitor
