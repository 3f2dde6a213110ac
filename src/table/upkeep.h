#pragma once

#include <string>
#include <vector>

#include "engine/session.h"

// What happens to a table's files by itself. The commit before it stands whatever becomes of it, so
// a failure here is only a warning.
namespace silt::table {

// Merges small files of like size once there are many, and rewrites those whose rows are largely
// deleted. A row is thus rewritten only a few times in its life. `sort_by` names columns.
void CompactIfDue(engine::Session& session, const lake::TablePtr& table,
                  const std::vector<std::string>& sort_by);

}  // namespace silt::table
