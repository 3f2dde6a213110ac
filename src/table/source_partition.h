#pragma once

#include <string>

#include "engine/session.h"

namespace silt::table {

// Where _metadata.partition is not unique, as among several topics, this field of _metadata is.
inline constexpr const char* kPartitionIdField = "partition_id";

// The SQL for the number by which a feed knows the partition of each of its rows.
inline std::string SourcePartitionSql(engine::Session& session, const std::string& rows,
                                      const schema::Schema& columns) {
  const auto metadata = session.HiddenMetadata(rows, columns);
  const bool has_id =
      metadata && schema::FindField(metadata->type.children, kPartitionIdField) != nullptr;
  return std::string("_metadata.") + (has_id ? kPartitionIdField : "partition");
}

}  // namespace silt::table
