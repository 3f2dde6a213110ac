#pragma once

#include <optional>
#include <string>
#include <vector>

#include "table/change.h"
#include "table/keys.h"

namespace silt::table {

struct UpsertRule {
  std::vector<std::string> keys;
  std::vector<std::string> order_by;
  // Whether the rows have kChangeTypeColumn and kSequenceColumn, which are applied and not stored.
  bool takes_change_rows = false;
  // SQL over the query's columns, for rows that stand for the deletion of their key.
  std::optional<std::string> delete_when;
  // Whether keys that the batch lacks are deleted.
  bool deletes_missing = false;
  OnNull on_null;  // For keys and order_by.

  bool has_deletes() const { return takes_change_rows || delete_when; }
};

// Rows of one batch share a key and differ, and nothing says which is newer.
class KeyTieError : public Error {
 public:
  using Error::Error;
};

class UpsertBatch;

// Makes the table hold, for each key in the batch, the newest row. NULL keys equal each other, a
// NULL in order_by is oldest, and a row that the table already holds is not written. A change row
// that deletes may show only its key, so it needs no order_by.
RowCounts Upsert(Change& change, const UpsertRule& rule, const UpsertBatch& batch);

}  // namespace silt::table
