#pragma once

#include "run/workspace.h"

namespace silt::web {

// What the page shows of one model. A part that cannot be read is left out, and `faults` says why.
Json ModelView(run::Workspace& workspace, const run::Step& step);

}  // namespace silt::web
