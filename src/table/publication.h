#pragma once

#include <string>
#include <vector>

#include "engine/session.h"
#include "lake/transaction.h"

// What others are told of a table after its commit: Iceberg's readers, and catalogs.
namespace silt::table {

// Whether Iceberg's readers could not read the base's files under the transaction's definition.
bool NeedsFilesForIceberg(const lake::Transaction& transaction);

// Brings the table's Iceberg metadata, if it has any, and the catalogs up to this version.
// `was_iceberg` says that there may be such metadata to take away.
void Publish(engine::Session& session, const lake::SnapshotPtr& snapshot, bool was_iceberg);
// The same after a commit, where a failure is only a warning.
void PublishCommit(engine::Session& session, const lake::SnapshotPtr& base,
                   const lake::SnapshotPtr& result);

// Takes the snapshots that need any of `garbage` out of the table's Iceberg metadata, and returns
// the files there that nothing needs any more.
std::vector<std::string> ExpirePublished(engine::Session& session, const lake::SnapshotPtr& latest,
                                         const std::vector<std::string>& garbage, bool is_dry_run);

// Starts the table's Iceberg metadata, if it has any, afresh. Returns the files of the old one.
std::vector<std::string> PublishWithoutHistory(engine::Session& session,
                                               const lake::SnapshotPtr& latest);

}  // namespace silt::table
