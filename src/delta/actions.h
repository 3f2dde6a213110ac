#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "delta/schema.h"

// The entries of a Delta log, under the names that the protocol gives them.
namespace silt::delta {

using Properties = std::map<std::string, std::string, std::less<>>;
using Features = std::set<std::string, std::less<>>;
// By physical column name. Nothing stands for NULL.
using PartitionValues = std::map<std::string, std::optional<std::string>, std::less<>>;

struct Protocol {
  int min_reader_version = 1;
  int min_writer_version = 2;
  Features reader_features;
  Features writer_features;

  bool operator==(const Protocol&) const = default;
};

struct Metadata {
  std::string id;
  std::optional<std::string> name;
  std::optional<std::string> description;
  Schema schema;
  std::vector<std::string> partition_columns;
  Properties configuration;
  std::optional<int64_t> created_ms;
};

struct DeletionVector {
  std::string storage_type;
  std::string path_or_inline;
  std::optional<int64_t> offset;
  int64_t size_bytes = 0;
  int64_t cardinality = 0;

  std::string UniqueId() const;
};

// An add, remove or cdc action.
struct FileAction {
  std::string path;  // A URI, spelled exactly as in the log.
  PartitionValues partition_values;
  int64_t size_bytes = 0;
  int64_t timestamp_ms = 0;  // When the file was written or, for a remove, deleted.
  bool data_change = true;
  std::string stats;  // JSON, or empty.
  std::optional<DeletionVector> deletion_vector;
  // Fields that silt only carries along, such as tags and baseRowId.
  Json other_fields;

  int64_t deleted_rows() const { return deletion_vector ? deletion_vector->cardinality : 0; }
  std::string DeletionVectorId() const {
    return deletion_vector ? deletion_vector->UniqueId() : "";
  }
};

struct SetTransaction {
  std::string app_id;
  int64_t version = 0;
  std::optional<int64_t> last_updated_ms;
};

struct DomainMetadata {
  std::string domain;
  std::string configuration;
  bool removed = false;
};

// The contents of one file of the log.
struct Actions {
  Json commit_info;
  std::optional<Protocol> protocol;
  // Left as JSON, so that the protocol is judged before a schema that it may be needed for.
  Json metadata;
  std::vector<SetTransaction> transactions;
  std::vector<DomainMetadata> domains;
  std::vector<FileAction> adds;
  std::vector<FileAction> removes;
  std::vector<FileAction> change_files;
  std::vector<std::string> sidecars;

  // Takes in one line of the log. Unknown actions and fields are ignored, as the protocol asks.
  void Add(const Json& line);
  // The lines of the log, commitInfo first.
  void ForEachLine(const std::function<void(Json line)>& visit) const;
  bool ChangesData() const;
};

// `place` names the file in errors.
Actions ParseActions(std::string_view text, std::string_view place);

Metadata MetadataFromJson(const Json& json);
Json MetadataToJson(const Metadata& metadata);

}  // namespace silt::delta
