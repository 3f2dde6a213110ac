#pragma once

#include "duckdb/catalog/catalog_entry/table_catalog_entry.hpp"
#include "duckdb/function/table_function.hpp"
#include "duckdb/main/extension/extension_loader.hpp"
#include "engine/client.h"

namespace silt::engine {

// A table of the warehouse's catalog. It lives for one statement.
class TableEntry : public duckdb::TableCatalogEntry {
 public:
  TableEntry(Client& client, duckdb::SchemaCatalogEntry& schema, const std::string& name,
             const schema::Schema& columns);

  duckdb::unique_ptr<duckdb::BaseStatistics> GetStatistics(duckdb::ClientContext& /*context*/,
                                                           duckdb::column_t /*column*/) override {
    return nullptr;
  }
  const duckdb::ColumnList& GetColumns() const override { return columns_; }
  duckdb::TableStorageInfo GetStorageInfo(duckdb::ClientContext& /*context*/) override;

  Client& client() const { return client_; }

 protected:
  // Makes `function` a scan of this entry. The function's bind data must be of a class that
  // `EntryOf` accepts.
  template <TableEntry& (*EntryOf)(const duckdb::FunctionData&)>
  static void Adopt(duckdb::TableFunction& function) {
    Name(function);
    function.get_bind_info = nullptr;
    function.get_table_entry = [](duckdb::optional_ptr<const duckdb::FunctionData> data) {
      return duckdb::optional_ptr<duckdb::TableCatalogEntry>(EntryOf(*data));
    };
    function.get_virtual_columns = [](duckdb::ClientContext& /*context*/,
                                      duckdb::optional_ptr<duckdb::FunctionData> data) {
      return EntryOf(*data).GetVirtualColumns();
    };
    function.serialize = [](duckdb::Serializer& serializer,
                            duckdb::optional_ptr<duckdb::FunctionData> data,
                            const duckdb::BoundTableFunction& /*function*/) {
      EntryOf(*data).WriteAddress(serializer);
    };
  }

 private:
  TableEntry(Client& client, duckdb::SchemaCatalogEntry& schema,
             duckdb::unique_ptr<duckdb::CreateTableInfo> info);
  static void Name(duckdb::TableFunction& function);
  void WriteAddress(duckdb::Serializer& serializer);

  Client& client_;
  duckdb::ColumnList columns_;
};

std::shared_ptr<TableEntry> MakeScanEntry(Client& client, duckdb::SchemaCatalogEntry& schema,
                                          const std::string& name,
                                          std::shared_ptr<const ScanSpec> spec);
std::shared_ptr<TableEntry> MakeProducerEntry(Client& client, duckdb::SchemaCatalogEntry& schema,
                                              const std::string& name,
                                              std::shared_ptr<RowProducer> producer);
std::shared_ptr<TableEntry> MakeHeldEntry(Client& client, duckdb::SchemaCatalogEntry& schema,
                                          const std::string& name,
                                          std::shared_ptr<const HeldRows> held);

// The first of the ids that DuckDB keeps for virtual columns.
inline constexpr duckdb::column_t kHiddenColumnId = duckdb::column_t{1} << 63U;

inline duckdb::virtual_column_map_t WithHiddenColumn(const std::string& name,
                                                     const duckdb::LogicalType& type) {
  return {{kHiddenColumnId, {duckdb::Identifier(name), type}},
          {duckdb::COLUMN_IDENTIFIER_EMPTY, {"", duckdb::LogicalType::BOOLEAN}}};
}

// DuckDB copies a plan by serializing it, and finds each scan's function again by name.
void RegisterScanFunction(duckdb::ExtensionLoader& loader);

}  // namespace silt::engine
