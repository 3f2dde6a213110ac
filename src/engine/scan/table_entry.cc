#include "engine/scan/table_entry.h"

#include <bit>

#include "duckdb/catalog/catalog_entry/schema_catalog_entry.hpp"
#include "duckdb/common/serializer/deserializer.hpp"
#include "duckdb/common/serializer/serializer.hpp"
#include "duckdb/parser/constraints/not_null_constraint.hpp"
#include "duckdb/parser/parsed_data/create_table_info.hpp"
#include "duckdb/storage/table_storage_info.hpp"
#include "engine/types.h"

namespace silt::engine {
namespace {

constexpr const char* kScanFunctionName = "silt_scan";
constexpr duckdb::field_id_t kAddressField = 100;

duckdb::unique_ptr<duckdb::CreateTableInfo> InfoOf(duckdb::SchemaCatalogEntry& schema,
                                                   const std::string& name,
                                                   const schema::Schema& columns) {
  auto info = duckdb::make_uniq<duckdb::CreateTableInfo>(schema, duckdb::Identifier(name));
  for (size_t i = 0; i < columns.size(); ++i) {
    duckdb::ColumnDefinition column(duckdb::Identifier(columns[i].name),
                                    ToDuckDbType(columns[i].type));
    if (const auto comment = Member<std::string>(columns[i].metadata, "comment")) {
      column.SetComment(*comment);
    }
    info->columns.AddColumn(std::move(column));
    if (!columns[i].nullable) {
      info->constraints.push_back(
          duckdb::make_uniq<duckdb::NotNullConstraint>(duckdb::LogicalIndex(i)));
    }
  }
  return info;
}

// A copy is made and used within the statement that the entry lives for.
duckdb::unique_ptr<duckdb::FunctionData> Rebind(duckdb::Deserializer& deserializer,
                                                duckdb::BoundTableFunction& function) {
  auto* entry =
      std::bit_cast<TableEntry*>(deserializer.ReadProperty<uint64_t>(kAddressField, "entry"));
  duckdb::unique_ptr<duckdb::FunctionData> data;
  function = duckdb::BoundTableFunction(
      entry->GetScanFunction(deserializer.Get<duckdb::ClientContext&>(), data));
  return data;
}

}  // namespace

TableEntry::TableEntry(Client& client, duckdb::SchemaCatalogEntry& schema, const std::string& name,
                       const schema::Schema& columns)
    : TableEntry(client, schema, InfoOf(schema, name, columns)) {}

TableEntry::TableEntry(Client& client, duckdb::SchemaCatalogEntry& schema,
                       duckdb::unique_ptr<duckdb::CreateTableInfo> info)
    : TableCatalogEntry(schema.catalog, schema, *info),
      client_(client),
      columns_(std::move(info->columns)) {}

duckdb::TableStorageInfo TableEntry::GetStorageInfo(duckdb::ClientContext& /*context*/) {
  return {};
}

void TableEntry::Name(duckdb::TableFunction& function) {
  function.name = kScanFunctionName;
  function.GetSignature() = duckdb::FunctionSignature();
  function.deserialize = Rebind;
}

void TableEntry::WriteAddress(duckdb::Serializer& serializer) {
  serializer.WriteProperty(kAddressField, "entry", std::bit_cast<uint64_t>(this));
}

void RegisterScanFunction(duckdb::ExtensionLoader& loader) {
  duckdb::TableFunction function(kScanFunctionName, {}, nullptr);
  function.bind = [](duckdb::ClientContext& /*context*/, duckdb::TableFunctionBindInput& /*input*/,
                     duckdb::vector<duckdb::LogicalType>& /*types*/,
                     duckdb::vector<duckdb::Identifier>& /*names*/)
      -> duckdb::unique_ptr<duckdb::FunctionData> {
    throw duckdb::BinderException("Name the table instead of calling %s", kScanFunctionName);
  };
  // DuckDB looks this function up only to deserialize, but wants it to have both halves.
  function.serialize = [](duckdb::Serializer& /*serializer*/,
                          const duckdb::optional_ptr<duckdb::FunctionData> /*data*/,
                          const duckdb::BoundTableFunction& /*function*/) {};
  function.deserialize = Rebind;
  loader.RegisterFunction(function);
}

}  // namespace silt::engine
