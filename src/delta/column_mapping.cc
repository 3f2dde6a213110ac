#include "delta/column_mapping.h"

#include <algorithm>

#include "base/error.h"
#include "base/ids.h"
#include "base/strings.h"
#include "delta/features.h"
#include "delta/properties.h"

namespace silt::delta {
namespace {

constexpr const char* kIdKey = "delta.columnMapping.id";
constexpr const char* kPhysicalNameKey = "delta.columnMapping.physicalName";

// Fields that files already hold keep the name that they have there.
void KeepStoredNames(Schema& fields, const Schema& stored, bool are_struct_fields) {
  for (Field& field : fields) {
    const Field* old = FindField(stored, field.name);
    if (old == nullptr) {
      continue;
    }
    if (are_struct_fields) {
      field.metadata[kPhysicalNameKey] = old->name;
    }
    KeepStoredNames(field.type.children, old->type.children, field.type.id == TypeId::kStruct);
  }
}

}  // namespace

ColumnMapping ColumnMappingOf(const Protocol& protocol, const Metadata& metadata) {
  if (protocol.min_reader_version != 2 && !Supports(protocol, feature::kColumnMapping)) {
    return ColumnMapping::kNone;
  }
  const std::string mode = Text(metadata, property::kColumnMapping);
  if (mode == "none") {
    return ColumnMapping::kNone;
  }
  return mode == "id" ? ColumnMapping::kId : ColumnMapping::kName;
}

std::string PhysicalName(const Field& field, ColumnMapping mapping) {
  return mapping == ColumnMapping::kNone ? field.name
                                         : field.metadata.value(kPhysicalNameKey, field.name);
}

std::optional<int64_t> ColumnId(const Field& field) {
  return Member<int64_t>(field.metadata, kIdKey);
}

void AssignColumnMapping(Metadata& metadata, const Metadata* previous) {
  const std::string mode = Text(metadata, property::kColumnMapping);
  if (previous != nullptr) {
    const std::string old_mode = Text(*previous, property::kColumnMapping);
    if (old_mode == "none" && mode == "name") {
      KeepStoredNames(metadata.schema, previous->schema, true);
    } else if (old_mode != mode) {
      throw Error("{} cannot change from {} to {}. Copy the rows to a new table instead.",
                  property::kColumnMapping, old_mode, mode);
    }
  }
  if (mode == "none") {
    return;
  }
  int64_t last_id = Number(metadata, property::kMaxColumnId);
  ForEachField(metadata.schema, [&](const Field& field) {
    last_id = std::max(last_id, ColumnId(field).value_or(0));
  });
  ForEachMutableField(metadata.schema, [&](Field& field) {
    if (!field.metadata.contains(kIdKey)) {
      field.metadata[kIdKey] = ++last_id;
    }
    if (!field.metadata.contains(kPhysicalNameKey)) {
      field.metadata[kPhysicalNameKey] = "col-" + NewId();
    }
  });
  metadata.configuration[property::kMaxColumnId] = std::to_string(last_id);
}

}  // namespace silt::delta
