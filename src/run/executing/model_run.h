#pragma once

#include "run/planning/run_options.h"
#include "run/workspace.h"

namespace silt::run {

// Brings one stored model up to date, a commit for each batch. `result` counts what has been
// committed, also when this throws.
void RunStoredModel(Workspace& workspace, const Step& step, RunOptions options,
                    ModelResult& result);

}  // namespace silt::run
