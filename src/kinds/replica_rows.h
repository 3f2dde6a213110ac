#pragma once

#include "kinds/kind.h"

// The ways in which change rows reach the table of a REPLICA. After a truncation or with a
// comparison, the stored rows that the batch lacks are gone.
namespace silt::kinds {

// Soft deletes add these.
inline constexpr const char* kDeletedColumn = "_deleted";
inline constexpr const char* kChangedAtColumn = "_changed_at";

// The rows with those two columns, as rows that have just arrived.
Rows AsLiveRows(Rows rows);

table::RowCounts ApplyByKey(table::Change& change, const Rows& rows);
// The row of a deleted key stays with its last values, until the key comes back.
table::RowCounts ApplyKeepingDeleted(table::Change& change, const Rows& rows);
// A removal takes one of the rows that are equal to it. Throws table::RowsNotThere.
table::RowCounts ApplyToBag(table::Change& change, const Rows& rows, bool keeps_deleted);

}  // namespace silt::kinds
