#include "fuzz/targets.h"

#include <filesystem>
#include <fstream>

#include "base/ids.h"
#include "delta/deletion_vector.h"
#include "delta/features.h"
#include "delta/snapshot.h"
#include "iceberg/data_files.h"
#include "run/checking/check.h"
#include "run/make_step.h"
#include "run/workspace.h"
#include "schema/statistics.h"
#include "sources/databases/binlog_events.h"
#include "sources/databases/binlog_statement.h"
#include "sources/databases/binlog_values.h"
#include "sources/databases/pgoutput.h"
#include "sources/debezium/census.h"
#include "sources/kinesis/aggregate.h"
#include "sources/messages/framing.h"
#include "sources/messages/writer_schema.h"
#include "statements/executor.h"
#include "support/faulty_storage.h"
#include "table/spark_sql.h"

namespace silt::testing {
namespace {

namespace databases = sources::databases;

// A warehouse with a small table `t`, in which all further writes are refused.
struct Sandbox {
  Sandbox() {
    statements::DefineFunctions(database);
    statements::Executor(session).Execute(
        "CREATE TABLE t AS SELECT 1 AS id, 'a' AS name, {'x': 1.5} AS s, DATE '2024-01-01' AS day");
    storage.plan = [](const std::string& /*path*/) { return FaultyStorage::Fault::kRefused; };
  }
  ~Sandbox() { std::filesystem::remove_all(folder); }

  std::string Put(const std::string& name, std::string_view bytes) const {
    const std::filesystem::path path = folder + "/" + name;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path, std::ios::binary) << bytes;
    return path;
  }

  const std::string folder = std::filesystem::temp_directory_path() / ("silt-fuzz-" + NewId());
  FaultyStorage storage;
  engine::Database database{storage,
                            {.warehouse = folder,
                             .base_folder = folder,
                             .threads = 1,
                             .memory_limit_bytes = int64_t{1} << 28U},
                            run::MakeWarehouseCatalog};
  engine::Session session{database};
};

template <typename Body>
void MayRefuse(const Body& body) {
  try {
    body();
  } catch (const Error&) {
    return;
  }
}

run::Step StepOf(std::string_view model) {
  project::Library library;
  library.scope.variables["landing"] = {"in"};
  library.connections["db"] = {"db", {{"url", {"postgresql://localhost/db"}}}};
  library.connections["bus"] = {"bus", {{"url", {"kafka://localhost"}}}};
  return run::MakeStep(project::Model::Parse("models/m.sql", model, library), library.connections);
}

void FuzzModel(Sandbox& /*sandbox*/, std::string_view text) {
  run::CheckText(StepOf(text));
}

void FuzzSql(Sandbox& sandbox, std::string_view text) {
  MayRefuse([&] {
    table::FromSparkSql(sandbox.session, sandbox.session.warehouse().Require({"t"})->schema(),
                        table::ToSparkSql(text), "a constraint");
  });
  for (const std::string_view statement : engine::SplitStatements(text)) {
    if (const auto query = statements::Executor(sandbox.session).Execute(statement).query) {
      sandbox.session.Describe(*query);
    }
  }
}

void FuzzDeltaLog(Sandbox& sandbox, std::string_view text) {
  sandbox.Put("log/_delta_log/00000000000000000000.json", text);
  const lake::SnapshotPtr snapshot = sandbox.session.warehouse().TableNamed({"log"})->Latest();
  for (const schema::DataFile& file : snapshot->files()) {
    schema::Statistics::Parse(file.stats).ToJson();
    schema::LiveRowCount(file);
    snapshot->table()->Locate(file);
    MayRefuse([&] { delta::ReadDeletedRows(sandbox.storage, snapshot->table()->root(), file); });
  }
  const auto& stored = delta::Snapshot::Of(*snapshot);
  stored.State(0).actions.ForEachLine([](const Json& line) { ToText(line); });
  delta::CheckWritable(stored.protocol());
}

void FuzzDeletionVector(Sandbox& sandbox, std::string_view bytes) {
  MayRefuse([&] {
    const schema::RowSet rows = schema::RowSet::Deserialize(bytes);
    std::array<uint32_t, 2048> offsets{};
    rows.Select(0, offsets.size(), offsets.data());
    schema::RowSet again = schema::RowSet::Deserialize(rows.Serialize());
    SILT_CHECK((again -= rows).empty());
  });
  schema::DataFile file;
  file.deletion_vector = {"i", std::string(bytes)};
  MayRefuse([&] { delta::ReadDeletedRows(sandbox.storage, sandbox.folder, file); });
  file.deletion_vector = {"p", sandbox.Put("vector.bin", bytes), 1, std::ssize(bytes) - 9};
  delta::ReadDeletedRows(sandbox.storage, sandbox.folder, file);
}

// Messages, each after a byte with its length. What the log leaves out is looked up in SQLite.
void FuzzPgoutput(Sandbox& sandbox, std::string_view bytes) {
  static const auto kLookups = databases::ConnectSqlite(
      {"db", "sqlite", {{"database", sandbox.Put("empty.db", "")}}}, sandbox.folder);
  const databases::PublishedTable table{
      {"t", "(SELECT '1' AS id, 'large' AS name)", {{"name", {schema::TypeId::kString}}}},
      1,
      {"id"}};
  const auto type_of = [](uint32_t oid, int32_t /*modifier*/) {
    return schema::DataType{oid % 2 == 0 ? schema::TypeId::kLong : schema::TypeId::kString};
  };
  databases::PgoutputDecoder decoder(*kLookups, type_of, table);
  databases::ChangeBuffer changes(sandbox.session, 0);
  changes.notes_left_out = bytes.size() % 2 == 0;
  for (databases::ByteReader messages(bytes); !messages.empty();) {
    decoder.Decode(messages.Take(messages.Byte()), changes);
  }
  decoder.EndBatch(changes);
}

std::string Unconverted(uint64_t /*collation*/, std::string_view text) {
  return std::string(text);
}

// The bytes are taken for a statement, for a JSON value, and for a table map with its length and
// rows.
void FuzzBinlog(Sandbox& /*sandbox*/, std::string_view bytes) {
  MayRefuse([&] { databases::BinlogStatement(bytes, {"db", true}).EffectOn({"db", "t"}); });
  MayRefuse([&] { databases::BinlogJsonText(bytes); });
  databases::ByteReader reader(bytes);
  const databases::BinlogTable table(databases::ByteReader(reader.Take(reader.Byte())),
                                     Unconverted);
  while (!reader.empty()) {
    std::string line;
    table.ReadRow(reader, line);
  }
}

// Events, each after a byte with its length.
void FuzzBinlogEvents(Sandbox& sandbox, std::string_view bytes) {
  const auto describe = [](const std::vector<std::string>& /*table*/) {
    return std::vector<databases::DescribedColumn>{{0, "id", "int"}, {1, "u", "uuid"}};
  };
  const auto segment = std::make_shared<databases::BinlogSegment>();
  databases::BinlogRouter router(sandbox.session,
                                 {{{"db", "t"}, {}, {{{"db", "u"}, true, {"id"}}}}},
                                 {true, false, Unconverted, describe}, *segment);
  databases::BinlogDecoder decoder(router);
  for (databases::ByteReader events(bytes); !events.empty();) {
    decoder.Decode(events.Take(events.Byte()));
  }
  databases::ChangeBuffer changes(sandbox.session, 0);
  databases::BinlogReplay({segment}, 0, {}).Read(segment->to, changes);
}

// A manifest list, a manifest or a table's metadata.
void FuzzIceberg(Sandbox& /*sandbox*/, std::string_view bytes) {
  static const iceberg::TableState kState(Json::parse(R"json({"format-version": 1, "location": "/t",
      "partition-spec": [{"source-id": 1, "transform": "month"}, {"source-id": 2, "transform": "identity"}],
      "schema": {"fields": [{"id": 1, "name": "a", "type": "timestamp"}, {"id": 2, "name": "b", "type": "decimal(9, 2)"}]}})json"),
                                          "t", "");
  MayRefuse([&] { iceberg::ParseManifestList(bytes); });
  MayRefuse(
      [&] { iceberg::TableState(Json::parse(bytes, nullptr, false), "t", "").MetadataWith(0); });
  for (const iceberg::Entry& entry : iceberg::ParseManifest(bytes, {Json::object()})) {
    iceberg::DataFileOf(kState, entry);
  }
}

// A message type with a field of each type, singular and repeated, and of each kind of message.
ProtobufTypes EveryProtobufType() {
  using enum ProtobufField::Type;
  using enum ProtobufMessage::Meaning;
  ProtobufTypes types{.enums = {{{0, "ZERO"}, {1, "ONE"}}}, .top_level = {0}};
  const auto add = [&](ProtobufMessage::Meaning meaning, std::vector<ProtobufField> fields) {
    for (size_t i = 0; i < fields.size(); ++i) {
      fields[i].number = i + 1;
      fields[i].name = fmt::format("f{}", i + 1);
      fields[i].has_presence = fields[i].is_message() || fields[i].oneof >= 0;
    }
    types.messages.push_back({"M", meaning, std::move(fields), 1});
  };
  const auto of = [](ProtobufField::Type type, size_t target = 0, bool is_repeated = false) {
    return ProtobufField{.type = type, .target = target, .is_repeated = is_repeated};
  };
  std::vector<ProtobufField> all;
  for (const bool is_repeated : {false, true}) {
    for (int type = 1; type <= static_cast<int>(kSint64); ++type) {
      all.push_back(of(static_cast<ProtobufField::Type>(type), 0, is_repeated));
    }
    for (size_t target = 1; target <= 10; ++target) {
      all.push_back(of(kMessage, target, is_repeated));
    }
  }
  add(kOrdinary, all);
  add(kOrdinary, {{.type = kString, .oneof = 0}, {.type = kMessage, .target = 3, .oneof = 0}});
  add(kMapEntry, {of(kString), of(kMessage, 10)});
  add(kWrapper, {of(kUint64)});
  add(kTimestamp, {of(kInt64), of(kInt32)});
  add(kDuration, {of(kInt64), of(kInt32)});
  add(kDate, {of(kInt32), of(kInt32), of(kInt32)});
  add(kDecimal, {of(kBytes), of(kUint32), of(kInt32)});
  add(kStruct, {of(kMessage, 2, true)});
  add(kListValue, {of(kMessage, 10, true)});
  add(kValue, {of(kEnum), of(kDouble), of(kString), of(kBool), of(kMessage, 8), of(kMessage, 9)});
  return types;
}

// The bytes are taken for a schema's header, and for a value with its frame.
void FuzzProtobuf(Sandbox& /*sandbox*/, std::string_view bytes) {
  namespace messages = sources::messages;
  namespace records = sources::records;
  static const ProtobufTypes kTypes = EveryProtobufType();
  if (const auto named = messages::ReadFrame("", bytes, true)) {
    messages::MakeProtobufSchema(kTypes, messages::SchemaName(named->schema_name).indexes);
  }
  const auto frame = messages::ReadFrame(bytes, std::nullopt, true);
  const auto schema =
      frame ? messages::MakeProtobufSchema(kTypes, messages::SchemaName(frame->schema_name).indexes)
            : nullptr;
  if (!schema) {
    return;
  }
  MayRefuse([&] { schema->DecodeKey(frame->payload); });
  const records::Options options;
  const records::Conventions conventions(options, '\0', [](const auto& /*visit*/) {});
  records::RowBuilder builder(records::Shape(options, Json()), true);
  builder.BeginPart(0, "offset ", "topic/0", conventions);
  builder.Declare(schema->columns());
  builder.BeginRecord(0, {}, 0);
  const auto rows = records::MakeParser(builder);
  schema->NewParser(builder, *rows)->Parse(frame->payload);
  builder.EndRecord();
}

void FuzzAggregate(Sandbox& /*sandbox*/, std::string_view bytes) {
  sources::kinesis::ParseAggregate(bytes);
}

// The first line is taken for a message's value, and the rest for its key.
void FuzzCensus(Sandbox& /*sandbox*/, std::string_view bytes) {
  using enum sources::debezium::Producer;
  const std::string_view value = bytes.substr(0, bytes.find('\n'));
  for (const auto producer : {kDebezium, kDms, kGoldenGate}) {
    sources::debezium::Census census(producer, Json());
    MayRefuse(
        [&] { census.Add("t", std::string(bytes.substr(value.size())), std::string(value)); });
    census.Tables([](const std::string& /*topic*/) { return true; });
  }
}

// Takes the bytes for a file that lands, and reads all of its rows.
auto FuzzFile(const std::string& name, std::string_view options) {
  const auto step = std::make_shared<run::Step>(StepOf(fmt::format(
      "MODEL (name m, source FILES (path '{}', on_error quarantine{}), kind APPEND); FROM @source",
      name, options)));
  return [name, step](Sandbox& sandbox, std::string_view bytes) {
    sandbox.Put(name, bytes);
    engine::Session& session = sandbox.session;
    const auto feed = step->source->Open({session, session.warehouse().TableNamed({"m"})});
    if (const auto rows = feed->Next() ? feed->Rows() : std::nullopt) {
      session.Query("SELECT max(hash(COLUMNS(*))) FROM " + rows->sql());
    }
  };
}

}  // namespace

void Fuzz(std::string_view target, std::string_view bytes) {
  static const std::map<std::string_view, std::function<void(Sandbox&, std::string_view)>>
      kTargets = {{"model", FuzzModel},
                  {"sql", FuzzSql},
                  {"delta_log", FuzzDeltaLog},
                  {"deletion_vector", FuzzDeletionVector},
                  {"iceberg", FuzzIceberg},
                  {"pgoutput", FuzzPgoutput},
                  {"binlog", FuzzBinlog},
                  {"binlog_events", FuzzBinlogEvents},
                  {"protobuf", FuzzProtobuf},
                  {"aggregate", FuzzAggregate},
                  {"census", FuzzCensus},
                  {"avro", FuzzFile("in.avro", "")},
                  {"csv", FuzzFile("in.csv", "")},
                  {"json", FuzzFile("in.json", "")},
                  {"debezium", FuzzFile("events.json", ", envelope debezium")},
                  {"dms", FuzzFile("events.json", ", envelope dms")},
                  {"dms_csv", FuzzFile("CDC_TXN-20240115093000123.csv",
                                       ", envelope dms, columns (id, n, note)")},
                  {"goldengate", FuzzFile("events.json", ", envelope goldengate")}};
  static Sandbox sandbox;
  MayRefuse([&] { kTargets.at(target)(sandbox, bytes); });
}

}  // namespace silt::testing
