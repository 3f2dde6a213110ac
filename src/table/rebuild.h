#pragma once

#include <cstdint>
#include <vector>

#include "table/change.h"

// A rebuild commits its batches to a log of its own inside the table's folder, which no reader
// sees. Its data files and progress records lie where the table's do. One commit to the table then
// publishes all of it. docs/storage-format.md gives the layout.
namespace silt::table {

// Whether these are the staged batches of a rebuild.
bool IsStaged(const lake::Table& table);

// The rebuilds that have been started and not cleared away. There is at most one, but for crashes
// and races.
std::vector<lake::TablePtr> ListRebuilds(const lake::TablePtr& table);

struct UnfinishedRebuild {
  lake::TablePtr staged;  // Null if there is no such rebuild.
  // False if the table or the definition has changed since the rebuild began, or if a staged file
  // is gone.
  bool can_go_on = false;
};
// The rebuild that is owed: it, or one whose place it took, has staged a batch since a model last
// committed to the table. It writes nothing.
UnfinishedRebuild FindRebuild(engine::Session& session, const lake::TablePtr& table,
                              const std::vector<lake::TablePtr>& rebuilds,
                              std::string_view definition);

// Starts a rebuild, as a table with the same metadata and no rows. `definition` stands for all that
// decides its rows.
lake::TablePtr BeginRebuild(engine::Session& session, const lake::TablePtr& table,
                            std::string_view definition, bool is_owed);
// Starts the same for a table that does not exist yet. The first batch creates the staged one.
lake::TablePtr BeginFirstLoad(const lake::TablePtr& table);
// Null unless such a load has staged a batch, and still has all of its files.
lake::SnapshotPtr StagedFirstLoad(engine::Session& session, const lake::TablePtr& staged);
// The number of the rebuild's first batch.
int64_t FirstBatchOf(const lake::Table& staged);

// Makes the change replace the table's definition and rows by the staged ones. Returns how many
// rows go. Throws lake::ConflictError if the table has been altered, or a model has committed to
// it, since the rebuild began.
int64_t SwitchTo(Change& change, const lake::Snapshot& staged);

// Removes a rebuild's log, whether it was published or given up. VACUUM takes the files that only
// that log has named.
void DiscardRebuild(engine::Session& session, const lake::Table& staged);

// The files that VACUUM must keep for rebuilds, including one that is published meanwhile.
std::vector<schema::DataFile> FilesOfRebuilds(const lake::TablePtr& table);

}  // namespace silt::table
