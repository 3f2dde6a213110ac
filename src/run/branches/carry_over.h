#pragma once

#include "run/workspace.h"

namespace silt::run {

// For a member whose table is still the clone. If an input has been rebuilt, but holds the same
// rows as before in the columns that the model reads, the model is moved on to the new input
// without computing anything. The rows are compared, since the definitions alone cannot tell: a
// rebuild also takes in what has changed further up. Returns whether it has committed.
bool CarryOver(Workspace& workspace, const Step& step);

// Whether the cursor, from a progress record, names a commit of this table.
bool IsCursorInto(const Json& cursor, const lake::Table& table);

}  // namespace silt::run
