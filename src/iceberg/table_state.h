#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "iceberg/schemas.h"
#include "lake/metadata.h"

namespace silt::iceberg {

// The digest of a version that has no snapshot.
inline constexpr const char* kNoSnapshot = "none";

struct SnapshotRecord {
  int64_t id = 0;
  std::optional<int64_t> parent_id;
  // Its sequence number or, in version 1 of the format, which has none, its time.
  int64_t version = 0;
  int64_t time_ms = 0;
  std::optional<int64_t> schema_id;
  Json summary;
  std::string manifest_list;
  std::vector<std::string> manifests;  // Where it has no list.

  std::string operation() const { return summary.value("operation", ""); }
};

struct PartitionField {
  std::string id;
  int64_t source_id = 0;
  std::string transform;
};

// What one metadata file says. It never changes.
struct TableState {
  // `folder` is where the table was found, if it was named by a path. Throws if the metadata is
  // malformed, or needs what silt cannot read.
  TableState(const Json& metadata, const std::string& place, const std::string& folder);
  TableState(const TableState&) = delete;
  TableState& operator=(const TableState&) = delete;
  ~TableState() = default;

  // A table that was copied or moved still names its files by their old place.
  std::string Locate(const std::string& uri) const;
  // Null for a table without snapshots.
  const SnapshotRecord* current() const {
    return ancestors.empty() ? nullptr : ancestors.rbegin()->second;
  }
  const SnapshotRecord* FindSnapshot(std::optional<int64_t> id) const;
  // Under that schema, or the present one.
  lake::Metadata MetadataWith(std::optional<int64_t> schema_id) const;

  int format_version = 0;
  std::string uuid;
  std::string location;
  std::string moved_to;  // Empty unless its files lie elsewhere than at `location`.
  lake::Properties properties;
  std::map<int64_t, schema::Schema> schemas;
  int64_t current_schema_id = 0;
  std::string definition_digest;
  std::map<int64_t, FieldPlace> fields;  // Each as the last schema that has it does.
  std::map<int64_t, std::vector<PartitionField>> specs;
  std::map<int64_t, SnapshotRecord> snapshots;  // By id.
  // By version, the present snapshot and those that it has come from, as far as they are kept.
  std::map<int64_t, const SnapshotRecord*> ancestors;

 private:
  void ReadSchemas(const Json& metadata);
  void ReadSpecs(const Json& metadata);
  void ReadSnapshots(const Json& metadata);
};

}  // namespace silt::iceberg
