#pragma once

#include <functional>
#include <string>

#include "run/pipeline.h"

namespace silt::run {

// The step's part, followed by the same for each use of a view in its query. `part_of` is called
// once for each model, so a stack of views takes time in proportion to their number. `resolve` may
// give the name that a query's name stands for.
std::string ThroughViews(
    const Pipeline& pipeline, const Step& step,
    const std::function<std::string(const Step&)>& part_of,
    const std::function<engine::TableName(const engine::TableName&)>& resolve = std::identity());

}  // namespace silt::run
