#include "iceberg/deletes.h"

#include "base/strings.h"
#include "base/units.h"
#include "engine/client.h"
#include "engine/sql/quote.h"
#include "iceberg/data_files.h"
#include "schema/statistics.h"

namespace silt::iceberg {
namespace {

// In a data file's other fields: its path as delete files spell it.
constexpr const char* kOwnPathField = "icebergPath";
constexpr size_t kMostRemembered = 4096;

std::string PartitionKey(const Entry& entry) {
  std::string key;
  Json::to_msgpack(Json::array({entry.spec_id, entry.partition}), key);
  return key;
}

std::optional<std::string> OnlyDataFile(const Entry& deletes) {
  for (const auto& bound : deletes.lower_bounds) {
    if (bound.first == kDeletedPathId && std::ranges::count(deletes.upper_bounds, bound) > 0) {
      return deletes.referenced.value_or(bound.second);
    }
  }
  return deletes.referenced;
}

bool IsVector(const EntryPtr& deletes) {
  return EqualsIgnoreCase(deletes->format, "puffin");
}

schema::RowSet ReadVector(storage::Storage& storage, const std::string& path, const Entry& vector) {
  const auto file = storage.Open(path);
  const int64_t offset = vector.offset.value_or(-1);
  const int64_t size = vector.blob_bytes.value_or(-1);
  try {
    if (offset < 0 || size < 0 || size > file->info().size_bytes - offset) {
      throw Error("its file ends early");
    }
    schema::RowSet rows = schema::RowSet::FromBlob(file->ReadString(offset, size));
    if (rows.size() != vector.record_count) {
      throw Error("it holds {} rows, and its manifest says {}", rows.size(), vector.record_count);
    }
    return rows;
  } catch (const storage::StorageError&) {
    throw;
  } catch (const Error& error) {
    throw Error("a deletion vector in {} is damaged: {}", path, error.what());
  }
}

class NoTables final : public lake::Catalog {
 public:
  lake::TablePtr Load(const lake::TableName& name) override { return LoadAt(Join(name, ".")); }
  lake::TablePtr LoadAt(const std::string& root) override {
    throw Error("there is no table {}", root);
  }
  std::vector<lake::TableName> List() override { return {}; }
  void Drop(const lake::TableName& name) override { Load(name); }
};

void ForEachChunkOf(engine::Session& session, const std::string& query,
                    const std::function<void(duckdb::DataChunk&)>& visit) {
  const auto result = session.client().connection().Query(query);
  if (result->HasError()) {
    session.client().Fail(engine::Decoded(result->GetErrorObject()), query, query);
  }
  while (const auto chunk = result->Fetch()) {
    chunk->Flatten();
    visit(*chunk);
  }
}

schema::Field ReservedField(const char* name, int64_t id, schema::TypeId type) {
  return {name, {type}, true, {{schema::kIdKey, id}}};
}

// The positions of the file's rows that equal a row of the delete files in these fields.
schema::RowSet MatchEqualRows(engine::Session& session, const TableState& state,
                              engine::ScanSpec data, const std::vector<int64_t>& ids,
                              const std::vector<EntryPtr>& deletes) {
  std::vector<std::string> tests;
  for (const int64_t id : ids) {
    if (!state.fields.contains(id)) {
      throw Error("{} deletes rows by the field {}, which no schema of the table has",
                  deletes[0]->path, id);
    }
    // Each field gets a column of its own, with only the structs on the way to it.
    const std::vector<const schema::Field*>& path = state.fields.at(id).path;
    schema::Field column = *path.back();
    std::string access;
    for (const schema::Field* parent : path | std::views::reverse | std::views::drop(1)) {
      access.insert(0, "." + engine::QuoteName(column.name));
      column = {parent->name, schema::DataType::Struct({column}), true, parent->metadata};
    }
    column.name = fmt::format("key{}", tests.size());
    tests.push_back(fmt::format("d.{0}{1} IS NOT DISTINCT FROM e.{0}{1}", column.name, access));
    data.schema.push_back(std::move(column));
  }
  if (tests.empty()) {
    throw Error("{} deletes rows by equality, and names no field", deletes[0]->path);
  }
  engine::ScanSpec keys = data;
  keys.files.clear();
  for (const EntryPtr& entry : deletes) {
    keys.Add(DataFileOf(state, *entry));
  }
  const engine::Relation rows = session.Scan(std::move(data));
  const engine::Relation deleted = session.Scan(std::move(keys));
  schema::RowSet matches;
  ForEachChunkOf(
      session,
      fmt::format("SELECT d.{}::UBIGINT FROM {} d SEMI JOIN {} e ON {}", engine::kRowColumn,
                  rows.sql(), deleted.sql(), Join(tests, " AND ")),
      [&](duckdb::DataChunk& chunk) {
        matches.Add({duckdb::FlatVector::GetData<uint64_t>(chunk.data[0]), chunk.size()});
      });
  return matches;
}

}  // namespace

void DeleteIndex::Add(EntryPtr deletes) {
  const bool is_by_equality = deletes->content == Entry::Content::kEqualityDeletes;
  const auto spec = state_.specs.find(deletes->spec_id);
  const auto is_void = [](const PartitionField& field) { return field.transform == "void"; };
  if (const auto path = is_by_equality ? std::nullopt : OnlyDataFile(*deletes)) {
    by_path_[*path].push_back(std::move(deletes));
  } else if (spec == state_.specs.end()) {
    throw Error("the metadata lacks the partition spec of {}", deletes->path);
  } else if (is_by_equality && std::ranges::all_of(spec->second, is_void)) {
    global_.push_back(std::move(deletes));
  } else {
    by_partition_[PartitionKey(*deletes)].push_back(std::move(deletes));
  }
}

std::vector<EntryPtr> DeleteIndex::For(const Entry& data) const {
  const auto applies = [&](const EntryPtr& deletes) {
    if (deletes->content != Entry::Content::kEqualityDeletes) {
      return data.sequence <= deletes->sequence;
    }
    return data.sequence < deletes->sequence &&
           std::ranges::all_of(
               deletes->equality_ids,
               [&](int64_t id) { return MayShareValue(state_, data, *deletes, id); });
  };
  std::vector<EntryPtr> found;
  std::ranges::copy_if(global_, std::back_inserter(found), applies);
  if (const auto own = by_path_.find(data.path); own != by_path_.end()) {
    std::ranges::copy_if(own->second, std::back_inserter(found), applies);
  }
  if (const auto near =
          by_partition_.empty() ? by_partition_.end() : by_partition_.find(PartitionKey(data));
      near != by_partition_.end()) {
    std::ranges::copy_if(near->second, std::back_inserter(found), applies);
  }
  // A vector holds all that position delete files have taken from its data file.
  if (std::ranges::any_of(found, IsVector)) {
    std::erase_if(found, [](const EntryPtr& deletes) {
      return deletes->content == Entry::Content::kPositionDeletes && !IsVector(deletes);
    });
  }
  return found;
}

void DeleteReader::Attach(const Entry& data, std::vector<EntryPtr> deletes,
                          schema::DataFile& file) {
  if (deletes.empty()) {
    return;
  }
  std::vector<std::string> names;
  names.reserve(deletes.size());
  for (const EntryPtr& entry : deletes) {
    names.push_back(fmt::format("{}@{}", entry->path, entry->offset.value_or(0)));
  }
  std::ranges::sort(names);
  file.deletion_vector = {.storage_type = "iceberg",
                          .path_or_inline = HashBytes(Join(names, "\n")).Hex()};
  file.other_fields[kOwnPathField] = data.path;
  if (deletes.size() == 1 && IsVector(deletes[0])) {
    file.deletion_vector->cardinality = deletes[0]->record_count;
  } else {
    // Only a scan can tell how many rows are left.
    schema::Statistics statistics = schema::Statistics::Parse(file.stats);
    statistics.row_count.reset();
    file.stats = statistics.ToJson();
  }
  const std::scoped_lock lock(mutex_);
  sets_.try_emplace(file.deletion_vector->path_or_inline, std::move(deletes));
}

// A scan asks for deleted rows from DuckDB's own threads, all of which may then be waiting. So
// delete files are read in a second DuckDB, which the tables of one database share.
engine::Database& DeleteReader::Helper() {
  static std::mutex mutex;
  static std::map<const engine::Database*, std::weak_ptr<engine::Database>> helpers;
  const std::scoped_lock lock(mutex);
  if (!helper_) {
    helper_ = helpers[&database_].lock();
  }
  if (!helper_) {
    engine::DatabaseOptions options = database_.options();
    options.memory_limit_bytes = std::max(database_.memory_limit_bytes() / 4, 128 * kMebibyte);
    helpers[&database_] = helper_ = std::make_shared<engine::Database>(
        database_.storage(), options,
        [](engine::Database& /*opened*/) { return std::make_unique<NoTables>(); });
  }
  return *helper_;
}

std::vector<EntryPtr> DeleteReader::DeletesOf(const schema::DataFile& file) const {
  SILT_CHECK(file.deletion_vector.has_value());
  const std::scoped_lock lock(mutex_);
  return sets_.at(file.deletion_vector->path_or_inline);
}

std::string DeleteReader::FirstPath(const schema::DataFile& file) const {
  return DeletesOf(file)[0]->path;
}

std::shared_ptr<const DeleteReader::RowsByPath> DeleteReader::Positions(const lake::TablePtr& table,
                                                                        const TableState& state,
                                                                        const Entry& deletes) {
  if (const std::scoped_lock lock(mutex_); positions_.contains(deletes.path)) {
    return positions_[deletes.path];
  }
  engine::Session session(Helper());
  engine::ScanSpec spec{
      .table = table,
      .schema = {ReservedField("file_path", kDeletedPathId, schema::TypeId::kString),
                 ReservedField("pos", kDeletedPositionId, schema::TypeId::kLong)},
      .mapping = schema::ColumnMapping::kId};
  spec.Add(DataFileOf(state, deletes));
  const engine::Relation rows = session.Scan(std::move(spec));
  const auto found = std::make_shared<RowsByPath>();
  const std::string query = fmt::format(
      "SELECT file_path, CASE WHEN file_path IS NULL OR pos IS NULL THEN error({}) ELSE pos "
      "END::UBIGINT FROM {}",
      engine::QuoteText(deletes.path + " has a row that names no position"), rows.sql());
  ForEachChunkOf(session, query, [&](duckdb::DataChunk& chunk) {
    const auto* paths = duckdb::FlatVector::GetData<duckdb::string_t>(chunk.data[0]);
    const auto* positions = duckdb::FlatVector::GetData<uint64_t>(chunk.data[1]);
    for (size_t start = 0, end = 0; start < chunk.size(); start = end) {
      while (end < chunk.size() && paths[end] == paths[start]) {
        ++end;
      }
      (*found)[paths[start].GetString()].Add({positions + start, end - start});
    }
  });
  const std::scoped_lock lock(mutex_);
  if (positions_.size() >= kMostRemembered) {
    positions_.clear();
  }
  return positions_[deletes.path] = found;
}

schema::RowSet DeleteReader::Read(const lake::TablePtr& table, const TableState& state,
                                  const schema::DataFile& file) {
  const std::string key = file.DeletionVectorId() + file.path;
  if (const std::scoped_lock lock(mutex_); results_.contains(key)) {
    return results_[key];
  }
  schema::RowSet rows;
  std::map<std::vector<int64_t>, std::vector<EntryPtr>> by_fields;
  for (const EntryPtr& deletes : DeletesOf(file)) {
    if (deletes->content == Entry::Content::kEqualityDeletes) {
      by_fields[deletes->equality_ids].push_back(deletes);
    } else if (IsVector(deletes)) {
      rows |= ReadVector(table->storage(), state.Locate(deletes->path), *deletes);
    } else {
      const auto positions = Positions(table, state, *deletes);
      if (const auto own = positions->find(file.other_fields.at(kOwnPathField));
          own != positions->end()) {
        rows |= own->second;
      }
    }
  }
  for (const auto& [ids, deletes] : by_fields) {
    engine::Session session(Helper());
    engine::ScanSpec data{.table = table, .mapping = schema::ColumnMapping::kId};
    schema::DataFile whole = file;
    whole.deletion_vector.reset();
    data.Add(std::move(whole));
    rows |= MatchEqualRows(session, state, std::move(data), ids, deletes);
  }
  const std::scoped_lock lock(mutex_);
  if (results_.size() >= kMostRemembered) {
    results_.clear();
  }
  return results_[key] = rows;
}

}  // namespace silt::iceberg
