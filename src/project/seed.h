#pragma once

#include "project/model.h"

namespace silt::project {

// Gives a model of kind SEED the FILES source and the query that it stands for. `columns` is the
// header's option, or null. `exists` tells whether there is a file at a path from the project.
void ExpandSeed(Model& model, const Option* columns,
                const std::function<bool(const std::string&)>& exists);

}  // namespace silt::project
