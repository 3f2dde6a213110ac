#pragma once

#include <cstdint>

#include "run/workspace.h"

// A model keeps the rows that it has not loaded: in its quarantine table, and while they wait for a
// match. Where they came from tables, a purge can tell which of them those tables no longer give.
namespace silt::run {

// Whether all that the model reads can be read again, and at no one else's expense.
bool ReadsOnlyTables(const Step& step);

// Both remove such rows, and return how many others remain.
int64_t PurgeWaitingRows(Workspace& workspace, const Step& step, table::Change& change,
                         table::KindState& waiting);
int64_t PurgeQuarantine(Workspace& workspace, const Step& step, const lake::TablePtr& quarantine);

}  // namespace silt::run
