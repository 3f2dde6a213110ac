#pragma once

#include <string>
#include <vector>

#include "table/change.h"

namespace silt::table {

// The column that orders change rows.
inline constexpr const char* kSequenceColumn = "_sequence";

struct UpsertRule {
  std::vector<std::string> keys;
  std::vector<std::string> order_by;
  // Whether the rows have kChangeTypeColumn and kSequenceColumn, which are applied and not stored.
  bool takes_change_rows = false;
};

// Makes the table hold, for each key in `query`, the newest row. NULL keys equal each other, a NULL
// in order_by is oldest, and a row that the table already holds is not written. Throws if rows of
// the query share a key, differ, and tie for newest.
RowCounts Upsert(Change& change, const UpsertRule& rule, const delta::Schema& query_columns,
                 const std::string& query);

}  // namespace silt::table
