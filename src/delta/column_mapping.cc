#include "delta/column_mapping.h"

#include <algorithm>

#include "base/error.h"
#include "base/ids.h"
#include "base/strings.h"
#include "delta/features.h"
#include "lake/properties.h"

namespace silt::delta {
namespace {

// Fields that files already hold keep the name that they have there.
void KeepStoredNames(schema::Schema& fields, const schema::Schema& stored, bool are_struct_fields) {
  for (schema::Field& field : fields) {
    const schema::Field* old = schema::FindField(stored, field.name);
    if (old == nullptr) {
      continue;
    }
    if (are_struct_fields) {
      field.metadata[schema::kPhysicalNameKey] = old->name;
    }
    KeepStoredNames(field.type.children, old->type.children,
                    field.type.id == schema::TypeId::kStruct);
  }
}

}  // namespace

schema::ColumnMapping ColumnMappingOf(const Protocol& protocol, const lake::Metadata& metadata) {
  if (protocol.min_reader_version != 2 && !Supports(protocol, feature::kColumnMapping)) {
    return schema::ColumnMapping::kNone;
  }
  const std::string mode = lake::Text(metadata, lake::property::kColumnMapping);
  if (mode == "none") {
    return schema::ColumnMapping::kNone;
  }
  return mode == "id" ? schema::ColumnMapping::kId : schema::ColumnMapping::kName;
}

void AssignColumnMapping(lake::Metadata& metadata, const lake::Metadata* previous) {
  const std::string mode = lake::Text(metadata, lake::property::kColumnMapping);
  if (previous != nullptr) {
    const std::string old_mode = lake::Text(*previous, lake::property::kColumnMapping);
    if (old_mode == "none" && mode == "name") {
      KeepStoredNames(metadata.schema, previous->schema, true);
    } else if (old_mode != mode) {
      throw Error("{} cannot change from {} to {}. Copy the rows to a new table instead.",
                  lake::property::kColumnMapping, old_mode, mode);
    }
  }
  if (mode == "none") {
    return;
  }
  int64_t last_id = lake::Number(metadata, lake::property::kMaxColumnId);
  schema::ForEachField(metadata.schema, [&](const schema::Field& field) {
    last_id = std::max(last_id, schema::ColumnId(field).value_or(0));
  });
  schema::ForEachMutableField(metadata.schema, [&](schema::Field& field) {
    if (!field.metadata.contains(schema::kIdKey)) {
      field.metadata[schema::kIdKey] = ++last_id;
    }
    if (!field.metadata.contains(schema::kPhysicalNameKey)) {
      field.metadata[schema::kPhysicalNameKey] = "col-" + NewId();
    }
  });
  metadata.configuration[lake::property::kMaxColumnId] = std::to_string(last_id);
}

}  // namespace silt::delta
