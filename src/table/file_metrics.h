#pragma once

#include "lake/transaction.h"

namespace silt::table {

// Counts the files of a commit for DESCRIBE HISTORY, under the names that Spark uses for each
// operation. A file that only got a new deletion vector counts as neither added nor removed.
void AddFileMetrics(const lake::Commit& changes, lake::Operation& operation);

}  // namespace silt::table
