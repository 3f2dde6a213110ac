#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "base/json.h"

namespace silt::schema {

// By physical column name. An empty value stands for NULL.
using PartitionValues = std::map<std::string, std::optional<std::string>, std::less<>>;

// Says where the positions of a file's deleted rows are stored. Only the table's format can read
// them, through lake::Table::ReadDeletedRows.
struct DeletionVector {
  std::string storage_type;
  std::string path_or_inline;
  std::optional<int64_t> offset;
  int64_t size_bytes = 0;
  int64_t cardinality = 0;

  std::string UniqueId() const {
    return storage_type + path_or_inline + (offset ? "@" + std::to_string(*offset) : "");
  }
};

// One Parquet file of a table, as a commit adds or removes it.
struct DataFile {
  std::string path;  // A URI, spelled exactly as the table's log has it.
  PartitionValues partition_values;
  int64_t size_bytes = 0;
  int64_t timestamp_ms = 0;  // When the file was written or, if it is removed, when that happened.
  bool data_change = true;   // False if the commit only moves its rows between files.
  std::string stats;         // What Statistics::Parse reads, or empty.
  std::optional<DeletionVector> deletion_vector;
  // Fields that silt only carries along, such as tags and baseRowId.
  Json other_fields;

  int64_t deleted_rows() const { return deletion_vector ? deletion_vector->cardinality : 0; }
  std::string DeletionVectorId() const {
    return deletion_vector ? deletion_vector->UniqueId() : "";
  }
};

}  // namespace silt::schema
