#include "engine/engine.h"

#include <malloc.h>

#include "base/strings.h"
#include "duckdb/parallel/task_scheduler.hpp"
#include "engine/file_system.h"
#include "engine/file_writer.h"
#include "engine/functions.h"
#include "engine/quote.h"
#include "engine/result.h"
#include "engine/types.h"

namespace silt::engine {
namespace {

ResultColumn::Form FormOf(const duckdb::LogicalType& type, bool nested_as_json) {
  if (type.IsJSONType() || (nested_as_json && type.IsNested())) {
    return ResultColumn::Form::kJson;
  }
  if (type.id() == duckdb::LogicalTypeId::BOOLEAN) {
    return ResultColumn::Form::kBoolean;
  }
  return type.IsNumeric() ? ResultColumn::Form::kNumber : ResultColumn::Form::kText;
}

void SendAsText(Database& database, Result& result, ResultSink& sink) {
  std::vector<ResultColumn> columns;
  duckdb::vector<duckdb::LogicalType> text_types;
  for (const std::string& name : result.names()) {
    columns.push_back({name, FormOf(result.types()[columns.size()], sink.wants_json())});
    const bool is_json = columns.back().form == ResultColumn::Form::kJson;
    text_types.push_back(is_json ? duckdb::LogicalType::JSON() : duckdb::LogicalType::VARCHAR);
  }
  duckdb::ClientContext& context = *database.connection().context;
  duckdb::DataChunk texts;
  texts.Initialize(duckdb::Allocator::DefaultAllocator(), text_types);
  std::vector<std::optional<std::string_view>> row(columns.size());
  sink.Begin(columns);
  result.ForEachChunk([&](duckdb::DataChunk& chunk) {
    texts.Reset();
    for (size_t i = 0; i < row.size(); ++i) {
      duckdb::VectorOperations::Cast(context, chunk.data[i], texts.data[i], chunk.size());
      texts.data[i].Flatten();
    }
    for (size_t index = 0; index < chunk.size(); ++index) {
      for (size_t i = 0; i < row.size(); ++i) {
        const auto& text = duckdb::FlatVector::GetData<duckdb::string_t>(texts.data[i])[index];
        row[i].reset();
        if (!duckdb::FlatVector::IsNull(texts.data[i], index)) {
          row[i].emplace(text.GetData(), text.GetSize());
        }
      }
      sink.Add(row);
    }
  });
  sink.End();
}

struct RowCollector final : ResultSink {
  void Begin(const std::vector<ResultColumn>& given) override { columns = given; }
  void Add(const std::vector<std::optional<std::string_view>>& row) override {
    rows.emplace_back(row.begin(), row.end());
  }
  void End() override {}

  std::vector<ResultColumn> columns;
  std::vector<Row> rows;
};

}  // namespace

int64_t IntegerOf(const std::optional<std::string>& value) {
  return ParseInteger(value.value_or("")).value_or(0);
}

Engine::Engine(storage::Storage& storage, EngineOptions options)
    : database_(std::make_unique<Database>(storage, std::move(options))) {}

Engine::~Engine() = default;

storage::Storage& Engine::storage() const {
  return database_->storage();
}

Warehouse& Engine::warehouse() const {
  return database_->warehouse();
}

void Engine::Execute(std::string_view sql) {
  Result(*database_, sql, false);
}

std::vector<Row> Engine::Query(std::string_view sql) {
  Result result(*database_, sql, false);
  RowCollector collector;
  SendAsText(*database_, result, collector);
  return std::move(collector.rows);
}

std::vector<std::string> Engine::ShowRows(std::string_view query, int count) {
  const std::string sql = fmt::format("FROM {} LIMIT {}", Enclose(query), count);
  Result result(*database_, sql, false);
  RowCollector collector;
  SendAsText(*database_, result, collector);
  std::vector<std::string> shown;
  for (const Row& row : collector.rows) {
    std::vector<std::string> values;
    values.reserve(row.size());
    for (size_t i = 0; i < row.size(); ++i) {
      values.push_back(collector.columns[i].name + " = " + Excerpt(row[i].value_or("NULL")));
    }
    shown.push_back(Join(values, ", "));
  }
  return shown;
}

int64_t Engine::QueryInteger(std::string_view sql) {
  const std::vector<Row> rows = Query(sql);
  return rows.empty() ? 0 : IntegerOf(rows[0][0]);
}

void Engine::Stream(std::string_view sql, ResultSink& sink) {
  const OrderKept order_kept(*database_);
  Result result(*database_, sql, true);
  if (result.has_rows()) {
    SendAsText(*database_, result, sink);
  } else {
    result.ForEachChunk([](duckdb::DataChunk& /*chunk*/) {});
  }
}

delta::Schema Engine::Describe(std::string_view query, std::vector<std::string>* own_types) {
  duckdb::vector<std::string> names;
  duckdb::vector<duckdb::LogicalType> types;
  database_->Bind(query, [&](duckdb::BoundStatement& bound) {
    names = duckdb::IdentifiersToStrings(bound.names);
    types = std::move(bound.types);
  });
  if (names.empty()) {
    // A PIVOT has to read its input before its columns are known.
    const std::string sql = fmt::format("FROM {} LIMIT 0", Enclose(query));
    const Result result(*database_, sql, false);
    names = result.names();
    types = result.types();
  }
  delta::Schema schema;
  for (size_t i = 0; i < names.size(); ++i) {
    schema.push_back({names[i], ToDeltaType(types[i])});
    if (types[i].id() == duckdb::LogicalTypeId::TIMESTAMP_NS) {
      schema.back().metadata[kNanosecondsKey] = true;
    }
    if (types[i].id() == duckdb::LogicalTypeId::VARCHAR &&
        !duckdb::StringType::GetCollation(types[i]).empty()) {
      schema.back().metadata[kCollatedKey] = true;
    }
    if (own_types != nullptr) {
      own_types->push_back(types[i].ToString());
    }
  }
  return schema;
}

std::vector<ColumnOrigin> Engine::TraceColumns(std::string_view query) {
  return engine::TraceColumns(*database_, query);
}

std::optional<delta::Field> Engine::HiddenMetadata(const std::string& rows,
                                                   const delta::Schema& columns) {
  try {
    return delta::FindField(columns, "_metadata") != nullptr
               ? std::nullopt
               : std::optional(Describe("SELECT _metadata FROM " + rows)[0]);
  } catch (const SqlError&) {
    return std::nullopt;
  }
}

Relation Engine::StandIn(const std::string& rows, const delta::Schema& columns) {
  duckdb::vector<duckdb::LogicalType> types;
  for (const delta::Field& column : columns) {
    types.push_back(ToDuckDbType(column.type));
  }
  const auto metadata = HiddenMetadata(rows, columns);
  types.push_back(metadata ? ToDuckDbType(metadata->type) : duckdb::LogicalType::BOOLEAN);
  return database_->AddRelation(
      std::make_shared<const HeldRows>(columns, metadata ? "_metadata" : "__silt_nothing",
                                       std::make_shared<duckdb::ColumnDataCollection>(
                                           duckdb::Allocator::DefaultAllocator(), types)),
      "source");
}

std::string Engine::Version() {
  return duckdb::DuckDB::LibraryVersion();
}

std::string Engine::ReadParquet(const std::string& path) {
  return fmt::format("read_parquet({}, hive_partitioning = false)",
                     QuoteText(ThroughStorage(path)));
}

std::string Engine::ReadParquetFiles(const std::vector<std::string>& paths) {
  std::vector<std::string> quoted;
  quoted.reserve(paths.size());
  for (const std::string& path : paths) {
    quoted.push_back(QuoteText(ThroughStorage(path)));
  }
  return fmt::format("read_parquet([{}], hive_partitioning = false, union_by_name = true)",
                     Join(quoted, ", "));
}

void Engine::WriteParquet(std::string_view query, const std::string& path) {
  Execute(fmt::format("COPY {} TO {} (FORMAT parquet)", Enclose(query),
                      QuoteText(ThroughStorage(path))));
}

Relation Engine::Materialize(std::string_view query, int64_t* row_count) {
  const std::string name = fmt::format("__silt_temporary_{}", database_->NextId());
  const int64_t rows = QueryInteger(fmt::format("CREATE TEMP TABLE {} AS {}", name, query));
  if (row_count != nullptr) {
    *row_count = rows;
  }
  // A failure to drop costs only memory, and Query reports it by its result.
  const auto drop = [database = database_.get(), name](void* /*nothing*/) {
    database->connection().Query("DROP TABLE " + name);
  };
  return {name, std::shared_ptr<void>(nullptr, drop)};
}

Relation Engine::Scan(ScanSpec spec, std::string_view name) {
  return database_->AddRelation(std::make_shared<const ScanSpec>(std::move(spec)), name);
}

Relation Engine::Produce(std::shared_ptr<RowProducer> producer, std::string_view name) {
  return database_->AddRelation(std::move(producer), name);
}

Relation Engine::Name(Expansion expansion, std::string_view name) {
  const Relation view = database_->AddRelation(expansion.query, name);
  expansion.relations.push_back(view);
  return {view.sql(), std::make_shared<Expansion>(std::move(expansion))};
}

Relation Engine::AsSource(Expansion expansion, const delta::Schema& columns, bool has_metadata) {
  std::vector<std::string> outputs;
  for (const delta::Field& column : columns) {
    const std::string name = QuoteName(column.name);
    outputs.push_back(Cast(name, column.type) + " AS " + name);
  }
  expansion.query = fmt::format("SELECT {}{} FROM {}", Join(outputs, ", "),
                                has_metadata ? ", _metadata" : "", Enclose(expansion.query));
  if (!has_metadata) {
    return Name(std::move(expansion), "source");
  }
  return database_->AddRelation(
      std::make_shared<const HeldRows>(columns, "_metadata",
                                       Result(*database_, expansion.query, false, true).TakeRows()),
      "source");
}

std::vector<delta::FileAction> Engine::WriteFiles(std::string_view query, const WriteSpec& spec) {
  return WriteParquetFiles(*database_, spec, [&](std::string_view copy_options) {
    Execute(fmt::format("COPY {} TO {}", Enclose(query), copy_options));
  });
}

std::map<size_t, delta::RowSet> Engine::CollectRows(std::string_view query) {
  std::map<size_t, delta::RowSet> rows_by_file;
  const std::string sql = fmt::format("SELECT #1::UBIGINT, #2::UBIGINT FROM {}", Enclose(query));
  Result(*database_, sql, true).ForEachChunk([&](duckdb::DataChunk& chunk) {
    chunk.Flatten();
    const auto* files = duckdb::FlatVector::GetData<uint64_t>(chunk.data[0]);
    const auto* rows = duckdb::FlatVector::GetData<uint64_t>(chunk.data[1]);
    for (size_t start = 0, end = 0; start < chunk.size(); start = end) {
      while (end < chunk.size() && files[end] == files[start]) {
        ++end;
      }
      rows_by_file[files[start]].Add({rows + start, rows + end});
    }
  });
  return rows_by_file;
}

void Engine::DefineTableFunction(std::string name, TableFunction function) {
  SILT_CHECK(database_->open_connection() == nullptr);
  database_->table_functions[std::move(name)] = std::move(function);
}

const FunctionFacts& Engine::LookUpFunction(const std::string& name) {
  auto& known = database_->known_functions;
  const auto found = known.find(name);
  return found != known.end()
             ? found->second
             : known.emplace(name, DescribeFunction(*database_, name)).first->second;
}

void Engine::DefineMacro(std::string name, std::string statement) {
  database_->macros[std::move(name)] = std::move(statement);
}

bool Engine::HasMacro(const std::string& name) const {
  return database_->macros.contains(name);
}

Origin Engine::OriginOf(const TableName& name) const {
  const RelationSource* source = database_->FindRelation(name[0]);
  if (const auto* scan = std::get_if<std::shared_ptr<const ScanSpec>>(source)) {
    return {.scan = *scan};
  }
  const auto* query = std::get_if<std::string>(source);
  return query != nullptr ? Origin{.query = *query} : Origin();
}

void Engine::SetClock(std::optional<int64_t> micros) {
  database_->SetClock(micros);
}

void Engine::Restart() {
  database_->Close();
  malloc_trim(0);
  database_->connection();
}

std::string Engine::ScratchFolder() const {
  return database_->scratch_folder();
}

int Engine::threads() const {
  return duckdb::TaskScheduler::GetScheduler(database_->instance()).NumberOfThreads();
}

int64_t Engine::memory_limit_bytes() const {
  return static_cast<int64_t>(database_->instance().config.options.maximum_memory);
}

int64_t Engine::files_opened() const {
  return database_->files_opened;
}

std::optional<double> Engine::FractionDone() const {
  duckdb::Connection* connection = database_->open_connection();
  const double percent =
      connection == nullptr ? -1 : connection->context->GetQueryProgress().GetPercentage();
  return percent < 0 ? std::nullopt : std::optional(percent / 100);
}

void Engine::Cancel() {
  database_->is_cancelled = true;
  const std::scoped_lock lock(database_->closing);
  Interrupt();
}

void Engine::Interrupt() {
  if (duckdb::Connection* connection = database_->open_connection()) {
    connection->Interrupt();
  }
}

bool Engine::is_cancelled() const {
  return database_->is_cancelled;
}

std::string RowsQuery(const delta::Schema& columns, const Json& rows) {
  std::vector<std::string> parts;
  for (const delta::Field& column : columns) {
    parts.push_back(QuoteName(column.name) + " " + SqlType(column.type));
  }
  return RowsQuery(Join(parts, ", "), rows);
}

std::string RowsQuery(std::string_view columns, const Json& rows) {
  const std::string row_type = fmt::format("STRUCT({})", columns);
  return fmt::format("SELECT r.* FROM (SELECT unnest(from_json({}, {})) AS r)",
                     QuoteText(ToText(rows)), QuoteText(ToText(Json::array({row_type}))));
}

}  // namespace silt::engine
