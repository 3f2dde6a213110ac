#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "schema/types.h"

// How the columns of a table are found in its data files.
namespace silt::schema {

enum class ColumnMapping : uint8_t { kNone, kName, kId };

// Under column mapping, these keys of a field's metadata identify it however it is renamed.
inline constexpr const char* kIdKey = "delta.columnMapping.id";
inline constexpr const char* kPhysicalNameKey = "delta.columnMapping.physicalName";

// The field's name in data files, statistics and partition values.
inline std::string PhysicalName(const Field& field, ColumnMapping mapping) {
  return mapping == ColumnMapping::kNone ? field.name
                                         : field.metadata.value(kPhysicalNameKey, field.name);
}

inline std::optional<int64_t> ColumnId(const Field& field) {
  return Member<int64_t>(field.metadata, kIdKey);
}

}  // namespace silt::schema
