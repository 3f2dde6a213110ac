#include "engine/session.h"

#include "base/strings.h"
#include "duckdb/parallel/task_scheduler.hpp"
#include "engine/file_system.h"
#include "engine/functions.h"
#include "engine/result.h"
#include "engine/sql/quote.h"
#include "engine/sql/tokens.h"
#include "engine/types.h"
#include "engine/workarounds.h"
#include "engine/write/file_writer.h"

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

void SendAsText(Client& client, Result& result, ResultSink& sink) {
  std::vector<ResultColumn> columns;
  duckdb::vector<duckdb::LogicalType> text_types;
  for (const std::string& name : result.names()) {
    columns.push_back({name, FormOf(result.types()[columns.size()], sink.wants_json())});
    const bool is_json = columns.back().form == ResultColumn::Form::kJson;
    text_types.push_back(is_json ? duckdb::LogicalType::JSON() : duckdb::LogicalType::VARCHAR);
  }
  duckdb::ClientContext& context = *client.connection().context;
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

Session::Session(Database& database) : client_(std::make_unique<Client>(database, *this)) {}

Session::~Session() = default;

Database& Session::database() const {
  return client_->database();
}

storage::Storage& Session::storage() const {
  return client_->storage();
}

Warehouse& Session::warehouse() const {
  return client_->warehouse();
}

void Session::Execute(std::string_view sql) {
  Result(*client_, sql, false);
}

std::vector<Row> Session::Query(std::string_view sql) {
  using Spills = duckdb::DebugForceExternalSetting;
  const bool spills = duckdb::Settings::Get<Spills>(*client_->connection().context);
  const bool makes_table = sql.starts_with("CREATE TEMP");
  RowCollector collector;
  try {
    const auto blocks = spills && makes_table ? UseWholeBlocks(client_->instance()) : nullptr;
    Result result(*client_, sql, false);
    SendAsText(*client_, result, collector);
  } catch (const OutOfMemoryError&) {
    if (!spills || !(makes_table || sql.starts_with("SELECT"))) {
      throw;
    }
    // A large join may need to be made to spill, while a large aggregate then needs more memory.
    client_->Set<Spills>(false);
    const std::shared_ptr<void> reset(nullptr, [this](void*) { client_->Set<Spills>(true); });
    return Query(sql);
  }
  return std::move(collector.rows);
}

std::vector<std::string> Session::ShowRows(std::string_view query, int count) {
  const std::string sql = fmt::format("FROM {} LIMIT {}", Enclose(query), count);
  Result result(*client_, sql, false);
  RowCollector collector;
  SendAsText(*client_, result, collector);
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

int64_t Session::QueryInteger(std::string_view sql) {
  const std::vector<Row> rows = Query(sql);
  return rows.empty() ? 0 : IntegerOf(rows[0][0]);
}

void Session::Stream(std::string_view sql, ResultSink& sink) {
  const OrderKept order_kept(*client_);
  Result result(*client_, sql, true);
  if (result.has_rows()) {
    SendAsText(*client_, result, sink);
  } else {
    result.ForEachChunk([](duckdb::DataChunk& /*chunk*/) {});
  }
}

schema::Schema Session::Describe(std::string_view query, std::vector<std::string>* own_types) {
  duckdb::vector<std::string> names;
  duckdb::vector<duckdb::LogicalType> types;
  client_->Bind(query, [&](duckdb::BoundStatement& bound) {
    names = duckdb::IdentifiersToStrings(bound.names);
    types = std::move(bound.types);
  });
  if (names.empty()) {
    // A PIVOT has to read its input before its columns are known.
    const std::string sql = fmt::format("FROM {} LIMIT 0", Enclose(query));
    const Result result(*client_, sql, false);
    names = result.names();
    types = result.types();
  }
  schema::Schema schema;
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

std::vector<ColumnOrigin> Session::TraceColumns(std::string_view query) {
  return engine::TraceColumns(*client_, query);
}

std::optional<schema::Field> Session::HiddenMetadata(const std::string& rows,
                                                     const schema::Schema& columns) {
  try {
    return schema::FindField(columns, "_metadata") != nullptr
               ? std::nullopt
               : std::optional(Describe("SELECT _metadata FROM " + rows)[0]);
  } catch (const SqlError&) {
    return std::nullopt;
  }
}

Relation Session::StandIn(const std::string& rows, const schema::Schema& columns) {
  duckdb::vector<duckdb::LogicalType> types;
  for (const schema::Field& column : columns) {
    types.push_back(ToDuckDbType(column.type));
  }
  const auto metadata = HiddenMetadata(rows, columns);
  types.push_back(metadata ? ToDuckDbType(metadata->type) : duckdb::LogicalType::BOOLEAN);
  return client_->AddRelation(
      std::make_shared<const HeldRows>(columns, metadata ? "_metadata" : "__silt_nothing",
                                       std::make_shared<duckdb::ColumnDataCollection>(
                                           duckdb::Allocator::DefaultAllocator(), types)),
      "source");
}

std::string Session::ReadParquet(const std::string& path) {
  return fmt::format("read_parquet({}, hive_partitioning = false)",
                     QuoteText(ThroughStorage(path)));
}

std::string Session::ReadParquetFooter(const std::string& path) {
  return fmt::format("parquet_metadata({})", QuoteText(ThroughStorage(path)));
}

std::string Session::ReadParquetFiles(const std::vector<std::string>& paths) {
  std::vector<std::string> quoted;
  quoted.reserve(paths.size());
  for (const std::string& path : paths) {
    quoted.push_back(QuoteText(ThroughStorage(path)));
  }
  return fmt::format("read_parquet([{}], hive_partitioning = false, union_by_name = true)",
                     Join(quoted, ", "));
}

void Session::WriteParquet(std::string_view query, const std::string& path) {
  Execute(fmt::format("COPY {} TO {} (FORMAT parquet)", Enclose(query),
                      QuoteText(ThroughStorage(path))));
}

Relation Session::Materialize(std::string_view query, int64_t* row_count) {
  const std::string name = fmt::format("__silt_temporary_{}", client_->NextId());
  const int64_t rows = QueryInteger(fmt::format("CREATE TEMP TABLE {} AS {}", name, query));
  if (row_count != nullptr) {
    *row_count = rows;
  }
  // A failure to drop costs only memory, and Query reports it by its result.
  const auto drop = [client = client_.get(), name](void* /*nothing*/) {
    client->connection().Query("DROP TABLE " + name);
  };
  return {name, std::shared_ptr<void>(nullptr, drop)};
}

Relation Session::Scan(ScanSpec spec, std::string_view name) {
  return client_->AddRelation(std::make_shared<const ScanSpec>(std::move(spec)), name);
}

Relation Session::Produce(std::shared_ptr<RowProducer> producer, std::string_view name) {
  return client_->AddRelation(std::move(producer), name);
}

Relation Session::Name(Expansion expansion, std::string_view name) {
  const Relation view = client_->AddRelation(expansion.query, name);
  expansion.relations.push_back(view);
  return {view.sql(), std::make_shared<Expansion>(std::move(expansion))};
}

Relation Session::AsSource(Expansion expansion, const schema::Schema& columns, bool has_metadata) {
  std::vector<std::string> outputs;
  for (const schema::Field& column : columns) {
    const std::string name = QuoteName(column.name);
    outputs.push_back(Cast(name, column.type) + " AS " + name);
  }
  expansion.query = fmt::format("SELECT {}{} FROM {}", Join(outputs, ", "),
                                has_metadata ? ", _metadata" : "", Enclose(expansion.query));
  if (!has_metadata) {
    return Name(std::move(expansion), "source");
  }
  return client_->AddRelation(
      std::make_shared<const HeldRows>(columns, "_metadata",
                                       Result(*client_, expansion.query, false, true).TakeRows()),
      "source");
}

std::vector<schema::DataFile> Session::WriteFiles(std::string_view query, const WriteSpec& spec) {
  return WriteParquetFiles(*client_, spec, [&](std::string_view copy_options) {
    Execute(fmt::format("COPY {} TO {}", Enclose(query), copy_options));
  });
}

std::map<size_t, schema::RowSet> Session::CollectRows(std::string_view query) {
  std::map<size_t, schema::RowSet> rows_by_file;
  const std::string sql = fmt::format("SELECT #1::UBIGINT, #2::UBIGINT FROM {}", Enclose(query));
  Result(*client_, sql, true).ForEachChunk([&](duckdb::DataChunk& chunk) {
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

const FunctionFacts& Session::LookUpFunction(const std::string& name) {
  auto& known = client_->known_functions;
  const auto found = known.find(name);
  return found != known.end() ? found->second
                              : known.emplace(name, DescribeFunction(*client_, name)).first->second;
}

bool Session::HasMacro(const std::string& name) const {
  return database().macros().contains(name);
}

Origin Session::OriginOf(const TableName& name) const {
  const RelationSource* source = client_->FindRelation(name[0]);
  if (const auto* scan = std::get_if<std::shared_ptr<const ScanSpec>>(source)) {
    return {.scan = *scan};
  }
  const auto* query = std::get_if<std::string>(source);
  return query != nullptr ? Origin{.query = *query} : Origin();
}

void Session::SetClock(std::optional<int64_t> micros) {
  client_->SetClock(micros);
}

std::shared_ptr<void> Session::SpillAlways() {
  client_->Set<duckdb::DebugForceExternalSetting>(true);
  return {nullptr,
          [this](void* /*nothing*/) { client_->Set<duckdb::DebugForceExternalSetting>(false); }};
}

std::shared_ptr<void> Session::UseOneThread() {
  const std::optional<int> usual = database().options().threads;
  Execute("SET GLOBAL threads = 1");
  return {nullptr, [this, usual](void* /*nothing*/) {
            client_->connection().Query(usual ? fmt::format("SET GLOBAL threads = {}", *usual)
                                              : "RESET GLOBAL threads");
          }};
}

bool Session::RunAlone() {
  return client_->RunAlone();
}

std::string Session::ScratchFolder() const {
  return database().scratch_folder();
}

int Session::threads() const {
  return duckdb::TaskScheduler::GetScheduler(client_->instance()).NumberOfThreads();
}

int64_t Session::memory_limit_bytes() const {
  client_->connection();
  return database().memory_limit_bytes();
}

int64_t Session::files_opened() const {
  return client_->files_opened;
}

std::optional<double> Session::FractionDone() const {
  duckdb::Connection* connection = client_->open_connection();
  const double percent =
      connection == nullptr ? -1 : connection->context->GetQueryProgress().GetPercentage();
  return percent < 0 ? std::nullopt : std::optional(percent / 100);
}

void Session::Interrupt() {
  if (duckdb::Connection* connection = client_->open_connection()) {
    connection->Interrupt();
  }
}

bool Session::is_cancelled() const {
  return database().is_cancelled();
}

std::string RowsQuery(const schema::Schema& columns, const Json& rows) {
  std::vector<std::string> parts;
  for (const schema::Field& column : columns) {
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
