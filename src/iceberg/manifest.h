#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "schema/types.h"
#include "storage/storage.h"

// Manifests and their lists, under the names that the specification gives their fields.
namespace silt::iceberg {

// The ids of the columns of a position delete file.
inline constexpr int64_t kDeletedPathId = 2'147'483'546;
inline constexpr int64_t kDeletedPositionId = 2'147'483'545;
inline constexpr int64_t kFirstPartitionFieldId = 1000;

// One file of a manifest, with what it inherits from that filled in.
struct Entry {
  enum class Status : uint8_t { kExisting, kAdded, kDeleted };
  enum class Content : uint8_t { kData, kPositionDeletes, kEqualityDeletes };
  template <typename Value>
  using ById = std::vector<std::pair<int64_t, Value>>;

  Status status = Status::kAdded;
  int64_t snapshot_id = 0;
  int64_t sequence = 0;
  int64_t file_sequence = 0;
  int64_t spec_id = 0;

  Content content = Content::kData;
  std::string path;
  std::string format = "PARQUET";
  Json partition = Json::object();  // Datums, by the ids of the partition's fields.
  int64_t record_count = 0;
  int64_t size_bytes = 0;
  ById<int64_t> value_counts;
  ById<int64_t> null_counts;
  ById<std::string> lower_bounds;
  ById<std::string> upper_bounds;
  std::vector<int64_t> equality_ids;
  std::optional<int64_t> first_row_id;
  // The one data file that its deletes are for. A deletion vector also has its place in its file.
  std::optional<std::string> referenced;
  std::optional<int64_t> offset;
  std::optional<int64_t> blob_bytes;

  bool is_live() const { return status != Status::kDeleted; }
};

// An entry of a manifest list.
struct Manifest {
  Json record;

  std::string path() const { return record.at("manifest_path"); }
  bool has_deletes() const { return record.value("content", 0) != 0; }
  // Of its files or its rows that are not deleted.
  int64_t CountLive(std::string_view unit) const;
};

// What the files of one snapshot that silt writes have in common.
struct ManifestLayout {
  int format_version = 2;
  int64_t snapshot_id = 0;
  int64_t sequence = 0;
  Json schema;
  Json spec_fields;
  std::vector<schema::DataType> partition_types;
};

// Both throw Unreadable.
std::vector<Manifest> ParseManifestList(std::string_view bytes);
std::vector<Entry> ParseManifest(std::string_view bytes, const Manifest& manifest);
// Those name the file in their errors. `location` is where the file lies.
std::vector<Manifest> ReadManifestList(storage::Storage& storage, const std::string& location);
std::vector<Entry> ReadManifest(storage::Storage& storage, const std::string& location,
                                const Manifest& manifest);

// The entries are all of data, or all of deletes.
Manifest WriteManifest(storage::Storage& storage, const std::string& location,
                       const ManifestLayout& layout, const std::vector<Entry>& entries);
void WriteManifestList(storage::Storage& storage, const std::string& location,
                       const ManifestLayout& layout, const std::vector<Manifest>& manifests);

// Between a path of silt's and the way in which metadata spells it.
std::string UriOf(const std::string& location);
std::string LocationOf(const std::string& uri);

}  // namespace silt::iceberg
