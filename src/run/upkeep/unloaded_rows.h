#pragma once

#include <cstdint>

#include "run/workspace.h"

// A model keeps the rows that it has not loaded: in its quarantine table, and while they wait for a
// match. Where they came from tables, a purge can tell which of them those tables no longer give.
namespace silt::run {

// Whether all that the model reads can be read again, and at no one else's expense.
bool ReadsOnlyTables(const Step& step);

struct UnloadedRows {
  int64_t removed = 0;
  int64_t left = 0;
};

// Removes those that the source no longer has as they were.
UnloadedRows PurgeWaitingRows(Workspace& workspace, const Step& step, table::Change& change,
                              table::KindState& waiting);
// Removes those that the model would not come upon any more. Of one that a unique column shows to
// have only changed, it erases the values that differ. Unless `may_edit`, it only counts.
UnloadedRows PurgeQuarantine(Workspace& workspace, const Step& step,
                             const lake::TablePtr& quarantine, bool may_edit);

}  // namespace silt::run
