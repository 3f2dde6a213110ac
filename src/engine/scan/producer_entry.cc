// Offers a RowProducer's rows as a table.

#include "engine/scan/table_entry.h"
#include "engine/types.h"

namespace silt::engine {
namespace {

using duckdb::ClientContext;
using duckdb::FunctionData;
using duckdb::TableFunctionInitInput;

struct BindData final : duckdb::TableFunctionData {
  BindData(TableEntry& table, RowProducer& source) : entry(table), producer(source) {}
  bool SupportStatementCache() const override { return false; }

  TableEntry& entry;
  RowProducer& producer;
};

struct PassState final : duckdb::GlobalTableFunctionState {
  duckdb::idx_t MaxThreads() const override { return MAX_THREADS; }

  std::unique_ptr<RowPass> pass;
  duckdb::vector<duckdb::LogicalType> types;
  duckdb::vector<duckdb::column_t> column_ids;
};

struct ThreadState final : duckdb::LocalTableFunctionState {
  std::unique_ptr<RowReader> reader;
  duckdb::DataChunk chunk;
  std::vector<ColumnWriter> writers;
};

duckdb::unique_ptr<duckdb::GlobalTableFunctionState> StartPass(ClientContext& /*context*/,
                                                               TableFunctionInitInput& input) {
  const auto& data = input.bind_data->Cast<BindData>();
  auto state = duckdb::make_uniq<PassState>();
  state->column_ids = input.column_ids;
  state->types = data.entry.GetTypes();
  const bool with_hidden = std::ranges::count(input.column_ids, kHiddenColumnId) > 0;
  if (with_hidden) {
    state->types.push_back(ToDuckDbType(data.producer.hidden_column().type));
  }
  state->pass = data.entry.client().Guard([&] { return data.producer.StartPass(with_hidden); });
  return state;
}

duckdb::unique_ptr<duckdb::LocalTableFunctionState> StartThread(
    duckdb::ExecutionContext& context, TableFunctionInitInput& /*input*/,
    duckdb::GlobalTableFunctionState* global) {
  auto& pass = global->Cast<PassState>();
  auto state = duckdb::make_uniq<ThreadState>();
  state->reader = pass.pass->NewReader();
  state->chunk.Initialize(context.client, pass.types);
  state->writers.resize(pass.types.size());
  return state;
}

// All columns are filled whichever are asked for, so that faults in the input always show.
void Produce(ClientContext& /*context*/, duckdb::TableFunctionInput& input,
             duckdb::DataChunk& output) {
  auto& state = input.local_state->Cast<ThreadState>();
  state.chunk.Reset();
  for (size_t i = 0; i < state.writers.size(); ++i) {
    state.writers[i].Begin(state.chunk.data[i], STANDARD_VECTOR_SIZE);
  }
  const size_t count = input.bind_data->Cast<BindData>().entry.client().Guard(
      [&] { return state.reader->Fill(state.writers, STANDARD_VECTOR_SIZE); });
  for (ColumnWriter& writer : state.writers) {
    writer.End();
  }
  state.chunk.SetChildCardinality(count);
  const auto& column_ids = input.global_state->Cast<PassState>().column_ids;
  for (size_t i = 0; i < column_ids.size(); ++i) {
    if (column_ids[i] == duckdb::COLUMN_IDENTIFIER_EMPTY) {
      output.data[i].Reference(duckdb::Value(output.data[i].GetType()), duckdb::count_t(count));
    } else {
      output.data[i].Reference(column_ids[i] == kHiddenColumnId ? state.chunk.data.back()
                                                                : state.chunk.data[column_ids[i]]);
    }
  }
  output.CheckCardinality(count);
}

class ProducerEntry final : public TableEntry {
 public:
  ProducerEntry(Client& client, duckdb::SchemaCatalogEntry& parent, const std::string& table_name,
                std::shared_ptr<RowProducer> producer)
      : TableEntry(client, parent, table_name, producer->schema()),
        producer_(std::move(producer)) {}

  duckdb::virtual_column_map_t GetVirtualColumns() const override {
    const schema::Field hidden = producer_->hidden_column();
    return WithHiddenColumn(hidden.name, ToDuckDbType(hidden.type));
  }

  duckdb::TableFunction GetScanFunction(ClientContext& /*context*/,
                                        duckdb::unique_ptr<FunctionData>& data) override {
    data = duckdb::make_uniq<BindData>(*this, *producer_);
    duckdb::TableFunction function({}, Produce, nullptr, StartPass, StartThread);
    function.projection_pushdown = true;
    function.cardinality = [](ClientContext& /*context*/, const FunctionData* bound) {
      return duckdb::make_uniq<duckdb::NodeStatistics>(
          bound->Cast<BindData>().producer.EstimateRows());
    };
    function.table_scan_progress = [](ClientContext& /*context*/, const FunctionData* /*bound*/,
                                      const duckdb::GlobalTableFunctionState* state) {
      return 100 * state->Cast<PassState>().pass->FractionDone();
    };
    Adopt<EntryOf>(function);
    return function;
  }

  using TableCatalogEntry::GetScanFunction;

 private:
  static TableEntry& EntryOf(const FunctionData& data) { return data.Cast<BindData>().entry; }

  std::shared_ptr<RowProducer> producer_;
};

}  // namespace

std::shared_ptr<TableEntry> MakeProducerEntry(Client& client, duckdb::SchemaCatalogEntry& schema,
                                              const std::string& name,
                                              std::shared_ptr<RowProducer> producer) {
  return std::make_shared<ProducerEntry>(client, schema, name, std::move(producer));
}

}  // namespace silt::engine
