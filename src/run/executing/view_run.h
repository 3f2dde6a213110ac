#pragma once

#include <optional>
#include <string>

#include "run/workspace.h"

namespace silt::run {

// Why the view must be checked, if it must.
std::optional<std::string> ViewChange(Workspace& workspace, const Step& step);

// Checks that a view's query binds, and runs its audits and statements, if it or one of its inputs
// has changed.
void RunView(Workspace& workspace, const Step& step, bool input_changed, ModelResult& result);

}  // namespace silt::run
