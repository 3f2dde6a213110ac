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

}  // namespace silt::table
