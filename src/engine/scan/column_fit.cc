#include "engine/scan/column_fit.h"

#include "base/strings.h"
#include "duckdb/common/type_visitor.hpp"
#include "duckdb/parser/expression/constant_expression.hpp"
#include "engine/scan/plain_variants.h"
#include "engine/sql/quote.h"
#include "engine/types.h"

namespace silt::engine {
namespace {

bool IsVariant(const duckdb::LogicalType& type) {
  return type.id() == duckdb::LogicalTypeId::VARIANT;
}

}  // namespace

const FileColumn* FindStored(const schema::Field& field, const duckdb::vector<FileColumn>& stored,
                             schema::ColumnMapping mapping) {
  const bool by_id = mapping == schema::ColumnMapping::kId && schema::ColumnId(field) &&
                     !stored.empty() && !stored.front().identifier.IsNull();
  const std::string name = schema::PhysicalName(field, mapping);
  const auto aliases = Member<std::vector<std::string>>(field.metadata, schema::kAliasesKey);
  const auto found = std::ranges::find_if(stored, [&](const FileColumn& column) {
    return by_id ? !column.identifier.IsNull() &&
                       column.GetIdentifierFieldId() == schema::ColumnId(field)
                 : column.name == name ||
                       (aliases && ContainsIgnoreCase(*aliases, column.name.GetIdentifierName()));
  });
  return found == stored.end() ? nullptr : &*found;
}

FileColumn Fitted(const schema::Field& field, const FileColumn* stored, const ScanSpec& spec) {
  const schema::ColumnMapping mapping = spec.mapping;
  FileColumn column(field.name, ToDuckDbType(field.type));
  column.identifier =
      duckdb::Value(stored != nullptr ? stored->name.GetIdentifierName() : "\x01 absent");
  const auto initial = Member<std::string>(field.metadata, schema::kInitialValueKey);
  column.default_expression = duckdb::ConstantExpression::FromValue(
      initial ? duckdb::Value(*initial).DefaultCastAs(column.type) : duckdb::Value(column.type));
  if (stored != nullptr && stored->type == duckdb::LogicalType::BLOB &&
      field.metadata.contains(schema::kStoredTypeKey)) {
    throw Error(
        "a data file of {} holds bare bytes in {}, whose type is {}. Have a newer program write "
        "the rows again.",
        spec.table->root(), field.name, field.metadata.value(schema::kStoredTypeKey, ""));
  }
  if (stored != nullptr && stored->type.IsNested() && column.type.IsNested() &&
      (field.type.id == schema::TypeId::kVariant
           ? !IsVariant(stored->type) && !IsPlainVariant(stored->type)
           : IsVariant(stored->type))) {
    throw Error("a data file of {} holds {} in {}, which is {} in the table", spec.table->root(),
                stored->type.ToString(), field.name, SqlType(field.type));
  }
  if (stored == nullptr || stored->type.id() != column.type.id() ||
      !(field.type.Contains(schema::TypeId::kStruct) ||
        field.type.Contains(schema::TypeId::kVariant))) {
    return column;
  }
  const auto& parts =
      field.type.id == schema::TypeId::kMap ? stored->children[0].children : stored->children;
  for (size_t i = 0; i < field.type.children.size(); ++i) {
    const schema::Field& child = field.type.children[i];
    const bool by_position = field.type.id != schema::TypeId::kStruct;
    const FileColumn* part = by_position ? &parts[i] : FindStored(child, parts, mapping);
    // Text stands in for a field that holds only NULLs, until its type is known. DuckDB's matching
    // refuses that change. Its plain cast takes it, and fails on other text, but knows no mapping.
    if (part != nullptr && part->type == duckdb::LogicalType::VARCHAR && child.type.IsNested()) {
      if (by_position || mapping == schema::ColumnMapping::kNone) {
        column.children.clear();
        return column;
      }
      if (!spec.may_predate_types) {
        throw Error(
            "a data file of {} holds text in the field {}.{}, which is {} in the table. Have the "
            "program that wrote it write the rows again.",
            spec.table->root(), field.name, child.name, SqlType(child.type));
      }
      part = nullptr;
    }
    column.children.push_back(Fitted(child, part, spec));
  }
  // Here too, only the plain cast takes the change.
  if (mapping == schema::ColumnMapping::kNone && field.type.Contains(schema::TypeId::kVariant) &&
      duckdb::TypeVisitor::Contains(stored->type, IsPlainVariant)) {
    column.children.clear();
  }
  return column;
}

}  // namespace silt::engine
