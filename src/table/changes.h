#pragma once

#include <cstdint>

#include "engine/session.h"

// What happened to a table's rows in a range of versions, both ends included. Each call throws
// lake::HistoryGoneError if a commit or a file of the range has been cleaned away.
namespace silt::table {

// As Spark's table_changes: with _change_type, _commit_version and _commit_timestamp. Throws unless
// the change data feed was on throughout.
engine::Expansion ChangeFeed(engine::Session& session, const lake::SnapshotPtr& latest,
                             int64_t first, int64_t last);

// Change rows from `first` up to `latest`, with _change_type and _sequence. Where a commit has no
// change-data files, an update shows as a delete and then an insert, and rows that were only copied
// do not show. Nothing if no commit of the range changed data.
std::optional<engine::Expansion> ChangeRows(engine::Session& session,
                                            const lake::SnapshotPtr& latest, int64_t first);
// The table's rows as change rows that insert them.
engine::Expansion RowsAsInserts(engine::Session& session, const lake::SnapshotPtr& snapshot);

// The rows that came and went, as files and parts of files. A row that was only copied is in both.
struct SignedFiles {
  engine::ScanSpec added;
  engine::ScanSpec removed;
  int64_t copied_rows = 0;  // As far as the commits say.

  bool empty() const { return added.files.empty() && removed.files.empty(); }
};
// From `first` up to `latest`. `on_metadata` is called for each commit that sets that.
SignedFiles ChangedFiles(const lake::Snapshot& latest, int64_t first,
                         const std::function<void(const lake::Metadata&)>& on_metadata);

// Throws lake::HistoryGoneError unless the scan's files are all there.
void RequireFiles(const engine::ScanSpec& spec);

}  // namespace silt::table
