#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "engine/database.h"
#include "lake/table.h"

// This is the only header of the Iceberg format that other layers may include.
namespace silt::lake {

inline constexpr const char* kIcebergFolder = "metadata";
// The properties that tell which commit of a table its published metadata shows.
inline constexpr const char* kPublishedVersionProperty = "silt.delta-version";
inline constexpr const char* kPublishedCommitProperty = "silt.delta-commit";

// Where a table's present metadata lies.
struct IcebergPointer {
  std::string location;
  Json metadata;  // Null if it is yet to be read from there.
};

// Both give a table that can only be read. `database` must outlive it. The first takes its folder,
// or one of its metadata files.
TablePtr OpenIcebergTable(engine::Database& database, const std::string& path);
// `find` gives nothing if there is no table. `label` stands for it in messages.
TablePtr OpenIcebergTable(engine::Database& database, const std::string& label,
                          std::function<std::optional<IcebergPointer>()> find);

// Throws if such a table cannot be published in the version that its properties ask for.
void CheckFitsIceberg(const Metadata& metadata, schema::ColumnMapping mapping);
// Whether Iceberg reads files of the first schema rightly under the second. Both have field ids.
bool CanIcebergEvolve(const schema::Schema& before, const schema::Schema& after);

// Makes the snapshot the present one for Iceberg's readers, unless a later one is. Returns the
// files that only snapshots need which have expired with that.
std::vector<std::string> PublishAsIceberg(engine::Database& database, const SnapshotPtr& snapshot);
// Publishes the newest version with no history, and in manifests that tell of nothing else. Returns
// all files that were published before.
std::vector<std::string> RepublishAsIceberg(engine::Database& database, const Table& table);
// Takes out the snapshots up to the last that needs any of `garbage`. Returns the published files
// that nothing needs then.
std::vector<std::string> ExpireIceberg(const Table& table, const std::vector<std::string>& garbage,
                                       bool is_dry_run);
void RemoveIcebergMetadata(const Table& table);

// Whether there may be any, in one request.
bool HasIcebergMetadata(const Table& table);
// The newest that silt has published, with its metadata.
std::optional<IcebergPointer> ReadPublishedIceberg(const Table& table);
// The version of Iceberg's format, if its readers now find this version of the table.
std::optional<int> IcebergVersionPublished(const Table& table, int64_t version);

}  // namespace silt::lake
