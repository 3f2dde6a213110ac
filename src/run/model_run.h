#pragma once

#include "run/orders.h"
#include "run/workspace.h"

namespace silt::run {

// Brings one stored model up to date, a commit for each batch. `result` counts what has been
// committed, also when this throws.
void RunStoredModel(Workspace& workspace, const Step& step, Orders orders, ModelResult& result);

}  // namespace silt::run
