#pragma once

#include "table/change.h"

namespace silt::table {

struct RestoreCounts {
  int64_t restored_files = 0;
  int64_t restored_bytes = 0;
  int64_t removed_files = 0;
  int64_t removed_bytes = 0;
};

// Gives the table the rows, schema and properties that it had at `target`. The protocol and a
// model's progress stay. Throws if a file of that version has been vacuumed.
RestoreCounts Restore(Change& change, const lake::SnapshotPtr& target);

// Commits such a change. Upkeep deletes a version's commit, then looks at the newest version, and
// then deletes files. So this throws if upkeep elsewhere may have missed the restore.
lake::SnapshotPtr CommitRestore(Change& change, const lake::Snapshot& target,
                                lake::Operation operation);

}  // namespace silt::table
