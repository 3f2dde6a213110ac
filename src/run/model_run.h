#pragma once

#include "run/workspace.h"

namespace silt::run {

// Brings one stored model up to date, a commit for each batch. `result` counts what has been
// committed, also when this throws.
void RunStoredModel(Workspace& workspace, const Step& step, bool full_refresh, ModelResult& result);

// Checks that a view's query binds, if it or one of its inputs has changed.
void RunView(Workspace& workspace, const Step& step, bool input_changed, ModelResult& result);

}  // namespace silt::run
