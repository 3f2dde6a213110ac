// Offers a query's result as a table whose last column `*` leaves out.

#include "duckdb/common/types/column/column_data_collection.hpp"
#include "duckdb/common/vector_operations/vector_operations.hpp"
#include "engine/scan/table_entry.h"
#include "engine/types.h"

namespace silt::engine {
namespace {

class HeldEntry final : public TableEntry {
 public:
  HeldEntry(Client& client, duckdb::SchemaCatalogEntry& parent, const std::string& table_name,
            std::shared_ptr<const HeldRows> held)
      : TableEntry(client, parent, table_name, held->columns), held_(std::move(held)) {}

  duckdb::virtual_column_map_t GetVirtualColumns() const override {
    return WithHiddenColumn(held_->hidden_name, held_->rows->Types().back());
  }

  duckdb::TableFunction GetScanFunction(duckdb::ClientContext& /*context*/,
                                        duckdb::unique_ptr<duckdb::FunctionData>& data) override {
    data = duckdb::make_uniq<Bound>(*this);
    duckdb::TableFunction function({}, Read, nullptr, Start, StartShare);
    function.projection_pushdown = true;
    function.cardinality = [](duckdb::ClientContext& /*context*/,
                              const duckdb::FunctionData* bound) {
      return duckdb::make_uniq<duckdb::NodeStatistics>(RowsOf(*bound).Count());
    };
    Adopt<EntryOf>(function);
    return function;
  }

  using TableCatalogEntry::GetScanFunction;

 private:
  struct Bound final : duckdb::TableFunctionData {
    explicit Bound(HeldEntry& table) : entry(table) {}
    bool SupportStatementCache() const override { return false; }
    HeldEntry& entry;
  };
  struct Whole final : duckdb::GlobalTableFunctionState {
    duckdb::idx_t MaxThreads() const override { return MAX_THREADS; }
    duckdb::ColumnDataParallelScanState scan;
    duckdb::vector<duckdb::column_t> column_ids;
  };
  struct Share final : duckdb::LocalTableFunctionState {
    duckdb::ColumnDataLocalScanState scan;
    duckdb::DataChunk chunk;
  };

  static TableEntry& EntryOf(const duckdb::FunctionData& data) { return data.Cast<Bound>().entry; }
  static const duckdb::ColumnDataCollection& RowsOf(const duckdb::FunctionData& data) {
    return *data.Cast<Bound>().entry.held_->rows;
  }

  static duckdb::unique_ptr<duckdb::GlobalTableFunctionState> Start(
      duckdb::ClientContext& /*context*/, duckdb::TableFunctionInitInput& input) {
    auto whole = duckdb::make_uniq<Whole>();
    whole->column_ids = input.column_ids;
    RowsOf(*input.bind_data).InitializeScan(whole->scan);
    return whole;
  }

  static duckdb::unique_ptr<duckdb::LocalTableFunctionState> StartShare(
      duckdb::ExecutionContext& /*context*/, duckdb::TableFunctionInitInput& input,
      duckdb::GlobalTableFunctionState* /*whole*/) {
    auto share = duckdb::make_uniq<Share>();
    RowsOf(*input.bind_data).InitializeScanChunk(share->chunk);
    return share;
  }

  // A result has integers where the query has values of no type, hence the cast.
  static void Read(duckdb::ClientContext& context, duckdb::TableFunctionInput& input,
                   duckdb::DataChunk& output) {
    auto& whole = input.global_state->Cast<Whole>();
    auto& share = input.local_state->Cast<Share>();
    RowsOf(*input.bind_data).Scan(whole.scan, share.scan, share.chunk);
    const size_t count = share.chunk.size();
    for (size_t i = 0; i < whole.column_ids.size() && count > 0; ++i) {
      const duckdb::column_t id = whole.column_ids[i];
      if (id == duckdb::COLUMN_IDENTIFIER_EMPTY) {
        output.data[i].Reference(duckdb::Value(output.data[i].GetType()), duckdb::count_t(count));
      } else {
        duckdb::VectorOperations::Cast(
            context, id == kHiddenColumnId ? share.chunk.data.back() : share.chunk.data[id],
            output.data[i], count);
      }
    }
    output.SetChildCardinality(count);
  }

  std::shared_ptr<const HeldRows> held_;
};

}  // namespace

std::shared_ptr<TableEntry> MakeHeldEntry(Client& client, duckdb::SchemaCatalogEntry& schema,
                                          const std::string& name,
                                          std::shared_ptr<const HeldRows> held) {
  return std::make_shared<HeldEntry>(client, schema, name, std::move(held));
}

}  // namespace silt::engine
