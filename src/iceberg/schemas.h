#pragma once

#include <map>
#include <optional>
#include <string>

#include "schema/column_mapping.h"

// Between Iceberg's schemas and silt's, in which every field has its id.
namespace silt::iceberg {

// By field id, the names that it has in files without ids.
using NameMapping = std::map<int64_t, std::vector<std::string>>;
NameMapping ReadNameMapping(const Json& mapping);
Json NameMappingOf(const schema::Schema& schema, schema::ColumnMapping mapping);

// The physical names come from the ids, so that they outlast a renaming. Throws for a type that
// silt cannot read.
schema::Schema ReadFields(const Json& fields, const NameMapping& names);
// All are optional, since silt's readers do not take NOT NULL on trust either.
Json FieldsToJson(const schema::Schema& schema);
// As in "int" or "decimal(9, 2)".
std::string PrimitiveTypeName(const schema::DataType& type);

// 0 for a field that has none.
int64_t IdOf(const schema::Field& field);
int64_t HighestId(const schema::Schema& schema);

// A field that only structs lead to.
struct FieldPlace {
  std::vector<const schema::Field*> path;  // From the column down to it.

  const schema::Field& field() const { return *path.back(); }
  std::vector<std::string> PhysicalNames(schema::ColumnMapping mapping) const;
};
// By id. They point into the schema.
std::map<int64_t, FieldPlace> PlacesIn(const schema::Schema& schema);

}  // namespace silt::iceberg
