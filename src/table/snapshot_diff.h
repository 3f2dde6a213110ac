#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "engine/session.h"

// Compares two versions of a table, or a table with its clone. Rows of the files that both have are
// not read, so the cost follows what differs.
namespace silt::table {

// Whether the two hold the same bag of rows in these columns, with the same types. It sums 64-bit
// hashes, and so misses a difference with a chance of about 10^-19.
bool HaveSameRows(engine::Session& session, const lake::SnapshotPtr& before,
                  const lake::SnapshotPtr& after, const std::set<std::string>& columns);

struct SnapshotDiff {
  // A row that was changed, or else one that was added or removed.
  struct Sample {
    const char* change = "";
    // By the columns' names, as text. For a changed row, only its key and the columns that differ.
    std::vector<std::pair<std::string, Json>> before;
    std::vector<std::pair<std::string, Json>> after;
  };

  std::vector<std::string> column_changes;  // As in "adds the column a".
  std::vector<std::string> key;  // Without one, a changed row counts as removed and added.
  int64_t rows_before = 0;
  int64_t rows_after = 0;
  // These go by the columns that both have.
  int64_t added = 0;
  int64_t removed = 0;
  int64_t changed = 0;
  std::vector<std::pair<std::string, int64_t>> changed_columns;  // With their counts of rows.
  std::vector<Sample> samples;

  bool empty() const { return column_changes.empty() && added + removed + changed == 0; }
};

// Either snapshot may be null, for no table. The key is used if both have its columns.
SnapshotDiff DiffSnapshots(engine::Session& session, const lake::SnapshotPtr& before,
                           const lake::SnapshotPtr& after, const std::vector<std::string>& key,
                           int sample_count);

}  // namespace silt::table
