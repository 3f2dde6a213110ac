#include "delta/checkpoint_codec.h"

#include "base/strings.h"
#include "delta/features.h"
#include "delta/snapshot.h"
#include "duckdb/common/vector/list_vector.hpp"
#include "duckdb/common/vector/map_vector.hpp"
#include "duckdb/common/vector/struct_vector.hpp"
#include "engine/client.h"
#include "engine/file_system.h"
#include "engine/sql/quote.h"
#include "engine/types.h"
#include "lake/properties.h"
#include "schema/statistics.h"

namespace silt::delta {
namespace {

using duckdb::LogicalTypeId;
using duckdb::Value;
using duckdb::Vector;

// Vectors of a fetched chunk are flat at every depth.
Json ToJson(Vector& vector, size_t row) {
  if (duckdb::FlatVector::IsNull(vector, row)) {
    return {};
  }
  const duckdb::LogicalType& type = vector.GetType();
  switch (type.id()) {
    case LogicalTypeId::STRUCT: {
      Json object = Json::object();
      auto& fields = duckdb::StructVector::GetEntries(vector);
      for (size_t i = 0; i < fields.size(); ++i) {
        const std::string& name = duckdb::StructType::GetChildName(type, i).GetIdentifierName();
        if (!name.ends_with("_parsed") && !duckdb::FlatVector::IsNull(fields[i], row)) {
          object[name] = ToJson(fields[i], row);
        }
      }
      return object;
    }
    case LogicalTypeId::LIST:
    case LogicalTypeId::MAP: {
      const bool is_map = type.id() == LogicalTypeId::MAP;
      Json items = is_map ? Json::object() : Json::array();
      const auto entry = duckdb::FlatVector::GetData<duckdb::list_entry_t>(vector)[row];
      for (size_t i = entry.offset; i < entry.offset + entry.length; ++i) {
        if (is_map) {
          items[ToJson(duckdb::MapVector::GetKeys(vector), i).get<std::string>()] =
              ToJson(duckdb::MapVector::GetValues(vector), i);
        } else {
          items.push_back(ToJson(duckdb::ListVector::GetChildMutable(vector), i));
        }
      }
      return items;
    }
    case LogicalTypeId::VARCHAR:
    case LogicalTypeId::BLOB:
      return duckdb::FlatVector::GetData<duckdb::string_t>(vector)[row].GetString();
    case LogicalTypeId::BOOLEAN:
      return duckdb::FlatVector::GetData<bool>(vector)[row];
    default:
      return type.IsIntegral() ? Json(vector.GetValue(row).GetValue<int64_t>()) : Json();
  }
}

void TakeParsed(const Value& value, schema::ColumnPath& path, schema::Statistics& statistics) {
  if (value.IsNull()) {
    return;
  }
  if (value.type().id() == LogicalTypeId::STRUCT) {
    const auto& fields = duckdb::StructValue::GetChildren(value);
    for (size_t i = 0; i < fields.size(); ++i) {
      path.push_back(duckdb::StructType::GetChildName(value.type(), i).GetIdentifierName());
      TakeParsed(fields[i], path, statistics);
      path.pop_back();
    }
    return;
  }
  const schema::ColumnPath column(path.begin() + 1, path.end());
  if (path[0] == "numRecords") {
    statistics.row_count = value.GetValue<int64_t>();
  } else if (path[0] == "tightBounds") {
    statistics.tight_bounds = value.GetValue<bool>();
  } else if (path[0] == "minValues" && !column.empty()) {
    statistics.columns[column].min = engine::ToBound(value, false);
  } else if (path[0] == "maxValues" && !column.empty()) {
    statistics.columns[column].max = engine::ToBound(value, true);
  } else if (path[0] == "nullCount" && !column.empty()) {
    statistics.columns[column].null_count = value.GetValue<int64_t>();
  }
}

// Some checkpoints hold statistics only as a struct.
void RestoreStatistics(Vector& adds, size_t row, Json& add) {
  auto& fields = duckdb::StructVector::GetEntries(adds);
  for (size_t i = 0; i < fields.size() && !add.contains("stats"); ++i) {
    if (duckdb::StructType::GetChildName(adds.GetType(), i) == "stats_parsed") {
      schema::Statistics statistics;
      schema::ColumnPath path;
      TakeParsed(fields[i].GetValue(row), path, statistics);
      add["stats"] = statistics.ToJson();
    }
  }
}

// The from_json structure of one section of the statistics. Null if it would be empty.
Json BoundsStructure(const schema::Schema& fields, schema::ColumnMapping mapping, bool counts) {
  Json structure;
  for (const schema::Field& field : fields) {
    const schema::DataType& type = field.type;
    // from_json takes decimals through a double, which holds 15 digits.
    const bool has_bounds = (type.IsNumber() && type.precision <= 15) || type.IsTimestamp() ||
                            type.id == schema::TypeId::kString || type.id == schema::TypeId::kDate;
    Json entry;
    if (type.id == schema::TypeId::kStruct) {
      entry = BoundsStructure(type.children, mapping, counts);
    } else if (counts || has_bounds) {
      entry = counts ? "BIGINT" : engine::SqlType(type);
    }
    if (!entry.is_null()) {
      structure[schema::PhysicalName(field, mapping)] = std::move(entry);
    }
  }
  return structure;
}

// The struct forms of statistics and partition values, as arguments of struct_pack.
std::string ParsedFields(const Snapshot& snapshot, const std::string& add) {
  const lake::Metadata& metadata = snapshot.metadata();
  schema::Schema stored;
  std::vector<std::string> partition_values;
  for (const schema::Field& field : snapshot.schema()) {
    const std::string name = schema::PhysicalName(field, snapshot.mapping());
    const std::string text =
        fmt::format("nullif({}.partitionValues[{}], '')", add, engine::QuoteText(name));
    if (!ContainsIgnoreCase(metadata.partition_columns, field.name)) {
      stored.push_back(field);
    } else if (field.type.id == schema::TypeId::kBinary) {
      partition_values.push_back(fmt::format("{} := encode({})", engine::QuoteName(name), text));
    } else {
      partition_values.push_back(engine::QuoteName(name) + " := " + engine::Cast(text, field.type));
    }
  }
  Json structure = {{"numRecords", "BIGINT"},
                    {"tightBounds", "BOOLEAN"},
                    {"nullCount", BoundsStructure(stored, snapshot.mapping(), true)}};
  if (const Json bounds = BoundsStructure(stored, snapshot.mapping(), false); !bounds.is_null()) {
    structure["minValues"] = structure["maxValues"] = bounds;
  }
  std::string fields = fmt::format("stats_parsed := from_json({}.stats, {})", add,
                                   engine::QuoteText(ToText(structure)));
  if (!partition_values.empty()) {
    fields +=
        fmt::format(", partitionValues_parsed := struct_pack({})", Join(partition_values, ", "));
  }
  return fields;
}

// The add column, whose fields are those of `structure`, with statistics as the table asks for
// them.
std::string AddColumn(const Snapshot& snapshot, const Json& structure) {
  const std::string add = R"(line."add")";
  const bool as_json = lake::Flag(snapshot.metadata(), lake::property::kStatsAsJson);
  const bool as_struct = lake::Flag(snapshot.metadata(), lake::property::kStatsAsStruct);
  if (as_json && !as_struct) {
    return add;
  }
  std::vector<std::string> fields;
  for (const auto& [name, type] : structure.items()) {
    if (name != "stats" || as_json) {
      fields.push_back(fmt::format("{0} := {1}.{0}", engine::QuoteName(name), add));
    } else if (!as_struct && Supports(snapshot.protocol(), feature::kDeletionVectors)) {
      // A deletion vector needs its file's row count.
      fields.push_back(
          fmt::format("stats := CASE WHEN {0}.deletionVector IS NOT NULL THEN {0}.stats END", add));
    }
  }
  if (as_struct) {
    fields.push_back(ParsedFields(snapshot, add));
  }
  return fmt::format("CASE WHEN {} IS NOT NULL THEN struct_pack({}) END", add, Join(fields, ", "));
}

Json LineStructure(const Snapshot& snapshot) {
  const char* const text = "VARCHAR";
  const char* const number = "BIGINT";
  const char* const texts = "VARCHAR[]";
  const char* const map = "MAP(VARCHAR, VARCHAR)";
  const Json file = {{"path", text},
                     {"partitionValues", map},
                     {"size", number},
                     {"dataChange", "BOOLEAN"},
                     {"deletionVector",
                      {{"storageType", text},
                       {"pathOrInlineDv", text},
                       {"offset", "INTEGER"},
                       {"sizeInBytes", "INTEGER"},
                       {"cardinality", number}}},
                     {"baseRowId", number},
                     {"defaultRowCommitVersion", number}};
  Json line = {
      {"add", file},
      {"remove", file},
      {"txn", {{"appId", text}, {"version", number}, {"lastUpdated", number}}},
      {"domainMetadata", {{"domain", text}, {"configuration", text}, {"removed", "BOOLEAN"}}},
      {"protocol",
       {{"minReaderVersion", "INTEGER"},
        {"minWriterVersion", "INTEGER"},
        {"readerFeatures", texts},
        {"writerFeatures", texts}}},
      {"metaData",
       {{"id", text},
        {"name", text},
        {"description", text},
        {"format", {{"provider", text}, {"options", map}}},
        {"schemaString", text},
        {"partitionColumns", texts},
        {"configuration", map},
        {"createdTime", number}}}};
  line["add"].update(
      {{"modificationTime", number}, {"stats", text}, {"tags", map}, {"clusteringProvider", text}});
  line["remove"].update({{"deletionTimestamp", number}, {"extendedFileMetadata", "BOOLEAN"}});
  if (Supports(snapshot.protocol(), feature::kV2Checkpoint)) {
    line["checkpointMetadata"] = {{"version", number}, {"tags", map}};
    line["sidecar"] = {
        {"path", text}, {"sizeInBytes", number}, {"modificationTime", number}, {"tags", map}};
  }
  return line;
}

class Codec final : public CheckpointCodec {
 public:
  explicit Codec(engine::Database& database) : database_(database) {}

  Actions Read(const std::string& path, CheckpointPart part) override {
    // In the order of CheckpointPart.
    static constexpr std::array kColumns = {"protocol|metaData|txn|domainMetadata|sidecar", "add",
                                            "remove"};
    duckdb::Connection connection(*database_.Open());
    const auto result = connection.Query(fmt::format(
        "SELECT COLUMNS('^(file_row_number|{})$') FROM read_parquet({}, hive_partitioning = false, "
        "file_row_number = true)",
        // The row number is there so that a checkpoint with none of the others still binds.
        kColumns.at(static_cast<size_t>(part)), engine::QuoteText(engine::ThroughStorage(path))));
    if (result->HasError()) {
      Fail("read", path, *result);
    }
    Actions actions;
    try {
      while (const auto chunk = result->Fetch()) {
        chunk->Flatten();
        for (size_t column = 0; column + 1 < chunk->ColumnCount(); ++column) {
          TakeColumn(result->GetNames()[column].GetIdentifierName(), chunk->data[column],
                     chunk->size(), actions);
        }
      }
    } catch (const Json::exception& error) {
      throw Error("the checkpoint {} is damaged: {}", path, error.what());
    }
    return actions;
  }

  int64_t Write(const std::string& path, const Snapshot& snapshot,
                const CheckpointState& state) override {
    duckdb::Connection connection(*database_.Open());
    connection.Query("CREATE TEMP TABLE lines (text VARCHAR)");
    duckdb::Appender appender(connection, "lines");
    const auto append = [&](const Json& line) {
      const std::string text = ToText(line);
      appender.AppendRow(duckdb::string_t(text));
    };
    state.actions.ForEachLine(append);
    if (Supports(snapshot.protocol(), feature::kV2Checkpoint)) {
      append({{"checkpointMetadata", {{"version", snapshot.version()}}}});
    }
    appender.Close();
    const Json structure = LineStructure(snapshot);
    const auto result = connection.Query(
        fmt::format(R"(COPY (SELECT {} AS "add", line.* EXCLUDE ("add") )"
                    "FROM (SELECT from_json(text, {}) AS line FROM lines) {}) TO "
                    "{} (FORMAT parquet, ROW_GROUP_SIZE 8192)",
                    AddColumn(snapshot, structure["add"]), engine::QuoteText(ToText(structure)),
                    EarlierTombstones(connection, state, structure["remove"]),
                    engine::QuoteText(engine::ThroughStorage(path))));
    if (result->HasError()) {
      Fail("write", path, *result);
    }
    return result->Fetch()->GetValue(0, 0).GetValue<int64_t>();
  }

 private:
  // They stream from one file to the other. Going through JSON evens out what writers differ in.
  static std::string EarlierTombstones(duckdb::Connection& connection, const CheckpointState& state,
                                       const Json& structure) {
    if (state.earlier_parts.empty()) {
      return "";
    }
    connection.Query("CREATE TEMP TABLE touched (path VARCHAR, vector VARCHAR)");
    duckdb::Appender appender(connection, "touched");
    for (const auto& [path, vector] : state.touched) {
      appender.AppendRow(duckdb::string_t(path), duckdb::string_t(vector));
    }
    appender.Close();
    return fmt::format(
        "UNION ALL BY NAME SELECT r AS remove FROM (SELECT from_json(to_json(remove), {}) AS r "
        "FROM "
        "(FROM {} UNION ALL BY NAME SELECT NULL AS remove WHERE false) WHERE remove IS NOT NULL) "
        "WHERE r.deletionTimestamp >= {} AND NOT EXISTS (FROM touched t WHERE t.path = r.path AND "
        "t.vector = concat(r.deletionVector.storageType, r.deletionVector.pathOrInlineDv, '@' || "
        "r.deletionVector.\"offset\"))",
        engine::QuoteText(ToText(structure)),
        engine::Session::ReadParquetFiles(state.earlier_parts), state.oldest_tombstone_ms);
  }

  static void TakeColumn(const std::string& kind, Vector& vector, size_t count, Actions& actions) {
    for (size_t row = 0; row < count; ++row) {
      if (duckdb::FlatVector::IsNull(vector, row)) {
        continue;
      }
      Json line;
      Json& action = line[kind] = ToJson(vector, row);
      if (kind == "add") {
        RestoreStatistics(vector, row, action);
      }
      actions.Add(line);
    }
  }

  [[noreturn]] static void Fail(std::string_view verb, const std::string& path,
                                duckdb::QueryResult& result) {
    const std::string cause = ReplaceAll(engine::Decoded(result.GetErrorObject()).RawMessage(),
                                         engine::kStorageScheme, "");
    throw Error("cannot {} the checkpoint {}: {}{}", verb, path,
                ReplaceAll(cause.substr(0, cause.find('\n')), path, "..."),
                verb == "read"
                    ? ". If the commits before it are still in the log, delete the checkpoint."
                    : "");
  }

  engine::Database& database_;
};

}  // namespace

std::unique_ptr<CheckpointCodec> MakeCheckpointCodec(engine::Database& database) {
  return std::make_unique<Codec>(database);
}

}  // namespace silt::delta
