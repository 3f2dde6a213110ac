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

// These may tell the names that it has in files without ids, its value as text in files that lack
// it, and its type in the files if it is read as text for want of such a type.
inline constexpr const char* kAliasesKey = "silt.aliases";
inline constexpr const char* kInitialValueKey = "silt.initialValue";
inline constexpr const char* kStoredTypeKey = "silt.storedType";

// The field's name in data files, statistics and partition values.
inline std::string PhysicalName(const Field& field, ColumnMapping mapping) {
  return mapping == ColumnMapping::kNone ? field.name
                                         : field.metadata.value(kPhysicalNameKey, field.name);
}

inline std::optional<int64_t> ColumnId(const Field& field) {
  return Member<int64_t>(field.metadata, kIdKey);
}

// Gives each field, element, key and value an id. One that column mapping has not given comes from
// the field's place, so it needs no record. Throws if two would be the same.
Schema WithFieldIds(Schema schema, ColumnMapping mapping);

}  // namespace silt::schema
