#include "iceberg/publish/entries.h"

#include "base/ids.h"
#include "base/parallel.h"
#include "base/strings.h"
#include "base/version.h"
#include "engine/client.h"
#include "engine/file_system.h"
#include "engine/sql/quote.h"
#include "engine/types.h"
#include "iceberg/values.h"
#include "storage/path.h"

namespace silt::iceberg {
namespace {

duckdb::unique_ptr<duckdb::QueryResult> RunOrThrow(duckdb::Connection& connection,
                                                   const std::string& sql) {
  auto result = connection.Query(sql);
  if (result->HasError()) {
    throw Error("{}", engine::Decoded(result->GetErrorObject()).RawMessage());
  }
  return result;
}

// Engines answer min and max from bounds, so one that may have been rounded is left out. Other
// writers cut timestamps and text, pass numbers through doubles, and leave NaN out.
Json ExactBound(const std::optional<schema::Bound>& bound, const schema::DataType& type,
                bool is_own_file, bool is_upper) {
  constexpr size_t kLengthWithMicros = 26;
  constexpr double kExactInDouble = 9e15;
  const Json datum =
      bound && type.id != schema::TypeId::kBinary ? DatumOfText(bound->text, type) : Json();
  if (datum.is_null() || type.id == schema::TypeId::kVariant ||
      (type.IsTimestamp() && bound->text.size() < kLengthWithMicros)) {
    return {};
  }
  if (!is_own_file) {
    const bool is_whole = type.IsInteger() || type.id == schema::TypeId::kDate;
    return is_whole && std::abs(datum.get<double>()) < kExactInDouble ? datum : Json();
  }
  return type.IsFloating() && datum == 0 ? Json(is_upper ? 0.0 : -0.0) : datum;
}

void WritePositions(engine::Database& database, const std::string& location, const Entry& entry,
                    const std::vector<uint64_t>& positions) {
  duckdb::Connection connection(*database.Open());
  RunOrThrow(connection, "CREATE TEMP TABLE positions (pos BIGINT NOT NULL)");
  duckdb::Appender appender(connection, "positions");
  for (const uint64_t position : positions) {
    appender.AppendRow(static_cast<int64_t>(position));
  }
  appender.Close();
  RunOrThrow(
      connection,
      fmt::format("COPY (SELECT {} AS file_path, pos FROM positions ORDER BY pos) TO {} (FORMAT "
                  "parquet, FIELD_IDS {{file_path: {}, pos: {}}}, WRITE_BLOOM_FILTER false)",
                  engine::QuoteText(entry.referenced.value_or("")),
                  engine::QuoteText(engine::ThroughStorage(location)), kDeletedPathId,
                  kDeletedPositionId));
}

}  // namespace

EntryMaker::EntryMaker(engine::Database& database, lake::SnapshotPtr snapshot)
    : database_(database),
      snapshot_(std::move(snapshot)),
      fields_(schema::WithFieldIds(snapshot_->schema(), snapshot_->mapping())) {
  for (const std::string& name : snapshot_->metadata().partition_columns) {
    partition_fields_.push_back(schema::FindField(fields_, name));
  }
  for (const auto& [id, place] : PlacesIn(fields_)) {
    if (!place.field().type.IsNested()) {
      by_physical_path_[place.PhysicalNames(snapshot_->mapping())] = &place.field();
    }
  }
}

Json EntryMaker::SpecFields() const {
  Json spec = Json::array();
  for (int64_t id = kFirstPartitionFieldId; const schema::Field* field : partition_fields_) {
    spec.push_back({{"source-id", IdOf(*field)},
                    {"field-id", id++},
                    {"name", field->name},
                    {"transform", "identity"}});
  }
  return spec;
}

std::vector<schema::DataType> EntryMaker::PartitionTypes() const {
  std::vector<schema::DataType> types;
  std::ranges::transform(partition_fields_, std::back_inserter(types), &schema::Field::type);
  return types;
}

std::string EntryMaker::PathOf(const schema::DataFile& file) const {
  return UriOf(snapshot_->table()->Locate(file));
}

Json EntryMaker::PartitionOf(const schema::DataFile& file) const {
  Json partition = Json::object();
  for (int64_t id = kFirstPartitionFieldId; const schema::Field* field : partition_fields_) {
    const std::string name = schema::PhysicalName(*field, snapshot_->mapping());
    const auto found = std::ranges::find_if(file.partition_values, [&](const auto& value) {
      return EqualsIgnoreCase(value.first, name);
    });
    const bool is_given = found != file.partition_values.end();
    const std::string text = is_given ? found->second.value_or("") : "";
    Json& datum = partition[std::to_string(id++)] =
        text.empty() ? Json() : DatumOfText(text, field->type);
    // DuckDB also reads years that have more than four digits.
    if (datum.is_null() && !text.empty() &&
        (field->type.IsTimestamp() || field->type.id == schema::TypeId::kDate)) {
      const duckdb::Value time = engine::PartitionValue(file, *field, snapshot_->mapping()).value();
      datum = field->type.IsTimestamp() ? time.GetValueUnsafe<int64_t>()
                                        : time.GetValueUnsafe<int32_t>();
    }
    if (!is_given || (datum.is_null() && !text.empty())) {
      throw Error("Iceberg cannot hold '{}', the value of {} in the file {}", text, field->name,
                  file.path);
    }
  }
  return partition;
}

Entry EntryMaker::DataEntry(const schema::DataFile& file) const {
  const schema::Statistics statistics = schema::Statistics::Parse(file.stats);
  Entry entry{.path = PathOf(file), .partition = PartitionOf(file), .size_bytes = file.size_bytes};
  if (statistics.row_count) {
    entry.record_count = *statistics.row_count;
  } else {
    duckdb::Connection connection(*database_.Open());
    entry.record_count =
        RunOrThrow(connection,
                   "SELECT count(*) FROM " + engine::Session::ReadParquet(LocationOf(entry.path)))
            ->Fetch()
            ->GetValue(0, 0)
            .GetValue<int64_t>();
  }
  const bool is_own =
      Member<Json>(file.other_fields, "tags").value_or(Json()).contains(engine::kDigestTag);
  for (const auto& [path, column] : statistics.columns) {
    const auto found = by_physical_path_.find(path);
    if (found == by_physical_path_.end()) {
      continue;
    }
    const int64_t id = IdOf(*found->second);
    const schema::DataType& type = found->second->type;
    // Another writer's statistics may leave out the rows that its deletion vector holds.
    if (!is_own && file.deletion_vector) {
      continue;
    }
    if (column.null_count) {
      entry.value_counts.emplace_back(id, entry.record_count);
      entry.null_counts.emplace_back(id, *column.null_count);
    }
    const Json least = ExactBound(column.min, type, is_own, false);
    const Json greatest = ExactBound(column.max, type, is_own, true);
    if (!least.is_null() && !greatest.is_null()) {
      entry.lower_bounds.emplace_back(id, BytesOf(least, type));
      entry.upper_bounds.emplace_back(id, BytesOf(greatest, type));
    }
  }
  return entry;
}

Entry EntryMaker::DeleteEntry(const Loss& loss, const std::string& location) const {
  // Some readers find the data file only by its bounds.
  const Entry::ById<std::string> bounds = {{kDeletedPathId, PathOf(*loss.file)}};
  return {.content = Entry::Content::kPositionDeletes,
          .path = UriOf(location),
          .partition = PartitionOf(*loss.file),
          .record_count = loss.rows.size(),
          .lower_bounds = bounds,
          .upper_bounds = bounds,
          .referenced = PathOf(*loss.file)};
}

std::vector<Entry> EntryMaker::WritePositionDeletes(const std::string& folder,
                                                    const std::vector<Loss>& losses) const {
  std::vector<Entry> entries(losses.size());
  ForEachAtOnce(losses.size(), [&](size_t i) {
    const std::string location = storage::JoinPath(folder, NewId() + ".parquet");
    Entry& entry = entries[i] = DeleteEntry(losses[i], location);
    WritePositions(database_, location, entry, losses[i].rows.Members());
    entry.size_bytes = database_.storage().Open(location)->info().size_bytes;
  });
  return entries;
}

std::vector<Entry> EntryMaker::WriteVectors(const std::string& folder,
                                            const std::vector<Loss>& losses) const {
  constexpr std::string_view kMagic = "PFA1";
  constexpr int64_t kRowPositionId = 2'147'483'645;
  const std::string location = storage::JoinPath(folder, NewId() + ".puffin");
  std::vector<Entry> entries;
  std::string bytes(kMagic);
  Json blobs = Json::array();
  for (const Loss& loss : losses) {
    const std::string blob = loss.rows.ToBlob();
    Entry& entry = entries.emplace_back(DeleteEntry(loss, location));
    entry.format = "PUFFIN";
    entry.offset = std::ssize(bytes);
    entry.blob_bytes = std::ssize(blob);
    blobs.push_back({{"type", "deletion-vector-v1"},
                     {"fields", Json::array({kRowPositionId})},
                     {"snapshot-id", -1},
                     {"sequence-number", -1},
                     {"offset", bytes.size()},
                     {"length", blob.size()},
                     {"properties",
                      {{"referenced-data-file", PathOf(*loss.file)},
                       {"cardinality", std::to_string(entry.record_count)}}}});
    bytes += blob;
  }
  const std::string footer = ToText(
      {{"blobs", blobs}, {"properties", {{"created-by", fmt::format("silt {}", kVersion)}}}});
  bytes.append(kMagic).append(footer).append(BytesOf(footer.size(), {schema::TypeId::kInteger}));
  bytes.append(4, '\0').append(kMagic);
  for (Entry& entry : entries) {
    entry.size_bytes = std::ssize(bytes);
  }
  if (!entries.empty()) {
    database_.storage().WriteNew(location, bytes);
  }
  return entries;
}

}  // namespace silt::iceberg
