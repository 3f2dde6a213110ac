#include "table/changes.h"

#include <algorithm>
#include <unordered_map>

#include "base/clock.h"
#include "base/parallel.h"
#include "base/strings.h"
#include "engine/sql/quote.h"
#include "lake/history.h"
#include "lake/properties.h"
#include "lake/table.h"
#include "storage/path.h"
#include "table/change.h"
#include "table/evolution.h"
#include "table/upsert.h"

namespace silt::table {
namespace {

using schema::DataFile;
using schema::TypeId;

constexpr const char* kVersionColumn = "_commit_version";
constexpr const char* kTimestampColumn = "_commit_timestamp";

// Files, or parts of them, that one commit put into the table or took out of it.
struct Piece {
  DataFile file;
  const char* change_type = nullptr;  // Null for a change-data file, whose rows each say.
  std::shared_ptr<const schema::RowSet> only_rows;
};

// Spark rewrites files in a MERGE that changes no row, and then writes no change data.
bool IsIdleMerge(const Json& info) {
  if (!info.is_object() || info.value("operation", Json()) != "MERGE") {
    return false;
  }
  const Json metrics = info.value("operationMetrics", Json());
  return metrics.is_object() && metrics.value("numTargetRowsInserted", Json()) == "0" &&
         metrics.value("numTargetRowsUpdated", Json()) == "0" &&
         metrics.value("numTargetRowsDeleted", Json()) == "0";
}

void AddDifference(const lake::TablePtr& table, const DataFile& before, const DataFile& after,
                   std::vector<Piece>& pieces) {
  const schema::RowSet old_rows = table->ReadDeletedRows(before);
  const schema::RowSet new_rows = table->ReadDeletedRows(after);
  for (const auto& [type, more, fewer] :
       {std::tuple(kDelete, &new_rows, &old_rows), std::tuple(kInsert, &old_rows, &new_rows)}) {
    auto rows = std::make_shared<schema::RowSet>(*more);
    *rows -= *fewer;
    if (!rows->empty()) {
      pieces.push_back({after, type, std::move(rows)});
    }
  }
}

// Old writers left partition values out of remove actions.
void RestorePartitionValues(const lake::TablePtr& table, int64_t version,
                            std::vector<Piece>& pieces) {
  const lake::SnapshotPtr before = table->At(version - 1);
  std::unordered_map<std::string, const DataFile*> files;
  for (const DataFile& file : before->files()) {
    files[table->Locate(file)] = &file;
  }
  for (Piece& piece : pieces) {
    if (const auto found = files.find(table->Locate(piece.file)); found != files.end()) {
      piece.file.partition_values = found->second->partition_values;
    }
  }
}

std::vector<Piece> PiecesOf(const lake::Snapshot& snapshot, int64_t version,
                            const lake::Commit& commit) {
  const lake::TablePtr& table = snapshot.table();
  std::vector<Piece> pieces;
  pieces.reserve(commit.change_files.size());
  for (const DataFile& file : commit.change_files) {
    pieces.push_back({file});
  }
  if (!pieces.empty() || IsIdleMerge(commit.info)) {
    return pieces;
  }
  std::map<std::string, const DataFile*> removed;
  for (const DataFile& file : commit.removes) {
    if (file.data_change) {
      removed[table->Locate(file)] = &file;
    }
  }
  for (const DataFile& file : commit.adds) {
    if (const auto before = removed.extract(table->Locate(file))) {
      try {
        AddDifference(table, *before.mapped(), file, pieces);
      } catch (const storage::NotFoundError& error) {
        throw lake::HistoryGoneError("version {} was vacuumed away: {}.", version, error.what());
      }
    } else if (file.data_change) {
      pieces.push_back({file, kInsert});
    }
  }
  bool lacks_partition_values = false;
  for (const auto& [location, file] : removed) {
    pieces.push_back({*file, kDelete});
    lacks_partition_values = lacks_partition_values || file->partition_values.empty();
  }
  if (lacks_partition_values && !snapshot.metadata().partition_columns.empty()) {
    RestorePartitionValues(table, version, pieces);
  }
  return pieces;
}

// Files from before a table was replaced under column mapping would read as all NULL.
void CheckColumnsLast(const lake::Snapshot& snapshot, int64_t version, const lake::Commit& commit) {
  if (!commit.metadata || version == 0 || snapshot.mapping() == schema::ColumnMapping::kNone ||
      !std::ranges::any_of(commit.removes, &DataFile::data_change)) {
    return;
  }
  const lake::SnapshotPtr before = snapshot.table()->At(version - 1);
  for (const schema::Field& old : before->schema()) {
    const schema::Field* now = schema::FindField(snapshot.schema(), old.name);
    if (now != nullptr && schema::PhysicalName(*now, snapshot.mapping()) !=
                              schema::PhysicalName(old, before->mapping())) {
      throw lake::HistoryGoneError(
          "version {} of {} replaced its column {}, so changes cannot be "
          "followed across it.",
          version, snapshot.table()->root(), old.name);
    }
  }
}

// Rows that were taken out are read under the newest types. A value that those round would not be
// found by a reader that holds it as it was at `seen`.
void CheckValuesLast(engine::Session& session, const lake::Snapshot& latest, int64_t seen) {
  const lake::SnapshotPtr before = latest.table()->At(seen);
  for (const schema::Field& old : before->schema()) {
    const schema::Field* now = schema::FindField(latest.schema(), old.name);
    if (now == nullptr || now->type.id == TypeId::kString || Holds(now->type, old.type)) {
      continue;
    }
    engine::ScanSpec spec = engine::ScanSpec::Of(before);
    RequireFiles(spec);
    const engine::Relation rows = session.Scan(std::move(spec));
    if (!session
             .Query(fmt::format(
                 "SELECT 1 FROM {0} WHERE TRY_CAST(TRY_CAST({1} AS {2}) AS {3}) IS DISTINCT FROM "
                 "{1} LIMIT 1",
                 rows.sql(), engine::QuoteName(old.name), engine::SqlType(now->type),
                 engine::SqlType(old.type)))
             .empty()) {
      throw lake::HistoryGoneError(
          "its column {} has got a type that does not hold its earlier values.", old.name);
    }
  }
}

// The table's layout with _change_type, which a change-data file stores, and _commit_version.
engine::ScanSpec ChangeLayout(const lake::Snapshot& snapshot) {
  for (const char* name : {kChangeTypeColumn, kVersionColumn}) {
    if (schema::FindField(snapshot.schema(), name) != nullptr) {
      throw Error("{} has a column named {}, which change rows need for themselves. Rename it.",
                  snapshot.table()->root(), name);
    }
  }
  engine::ScanSpec spec = engine::ScanSpec::LayoutOf(snapshot);
  spec.AddConstantColumn({kChangeTypeColumn, {TypeId::kString}});
  spec.AddConstantColumn({kVersionColumn, {TypeId::kLong}});
  return spec;
}

void AddPiece(engine::ScanSpec& spec, Piece piece, int64_t version) {
  piece.file.partition_values[kVersionColumn] = std::to_string(version);
  if (piece.change_type != nullptr) {
    piece.file.partition_values[kChangeTypeColumn] = piece.change_type;
  }
  spec.Add(std::move(piece.file)).only_rows = std::move(piece.only_rows);
}

// Within a commit, what is taken out comes before what is put in.
std::string WithSequence(const lake::Snapshot& snapshot, const std::string& changes) {
  if (schema::FindField(snapshot.schema(), kSequenceColumn) != nullptr) {
    throw Error("{} has a column named {}, which change rows need for themselves. Rename it.",
                snapshot.table()->root(), kSequenceColumn);
  }
  return fmt::format(
      "SELECT * EXCLUDE ({0}), 2 * {0} + ({1} IN ({2}, {3}))::BIGINT AS {4} FROM ({5})",
      kVersionColumn, kChangeTypeColumn, engine::QuoteText(kInsert), engine::QuoteText(kPostimage),
      kSequenceColumn, changes);
}

}  // namespace

void RequireFiles(const engine::ScanSpec& spec) {
  const auto require = [&](size_t index) {
    const engine::ScanFile& file = spec.files[index];
    for (const auto& path : {std::optional(spec.table->Locate(*file.action)),
                             spec.table->LocateDeletedRows(*file.action)}) {
      if (path && !spec.table->storage().Stat(*path)) {
        throw lake::HistoryGoneError("{} is missing: it was vacuumed away, or deleted.", *path);
      }
    }
  };
  if (storage::IsUrl(spec.table->root())) {
    ForEachAtOnce(spec.files.size(), require);
  } else {
    std::ranges::for_each(std::views::iota(size_t{0}, spec.files.size()), require);
  }
}

engine::Expansion ChangeFeed(engine::Session& session, const lake::SnapshotPtr& latest,
                             int64_t first, int64_t last) {
  const lake::TablePtr& table = latest->table();
  // As in Spark, the newest schema is used, unless columns may have been renamed or dropped.
  const bool uses_latest =
      last == latest->version() || latest->mapping() == schema::ColumnMapping::kNone;
  const lake::SnapshotPtr snapshot = uses_latest ? latest : table->At(last);
  engine::ScanSpec spec = ChangeLayout(*snapshot);
  spec.AddConstantColumn({kTimestampColumn, {TypeId::kTimestamp}});
  auto times_ms = latest->CommitTimes(0);
  bool is_on = lake::Flag(table->At(first)->metadata(), lake::property::kChangeDataFeed);
  for (int64_t version = first; version <= last; ++version) {
    const lake::Commit commit = table->ReadCommit(version);
    if (commit.metadata) {
      is_on = lake::Flag(commit.metadata(), lake::property::kChangeDataFeed);
    }
    if (!is_on) {
      throw Error(
          "version {} of {} was written without the change data feed. Start at a later "
          "version, and switch the feed on with ALTER TABLE ... SET TBLPROPERTIES ({} = true).",
          version, table->root(), lake::property::kChangeDataFeed);
    }
    CheckColumnsLast(*snapshot, version, commit);
    for (Piece& piece : PiecesOf(*snapshot, version, commit)) {
      piece.file.partition_values[kTimestampColumn] = FormatIsoTime(times_ms[version] * 1000);
      AddPiece(spec, std::move(piece), version);
    }
  }
  RequireFiles(spec);
  const engine::Relation changes = session.Scan(std::move(spec));
  return {"FROM " + changes.sql(), {changes}};
}

std::optional<engine::Expansion> ChangeRows(engine::Session& session,
                                            const lake::SnapshotPtr& latest, int64_t first) {
  engine::ScanSpec certain = ChangeLayout(*latest);
  engine::ScanSpec rewritten = certain;
  bool may_be_retyped = false;
  for (const int64_t version : latest->table()->VersionsBetween(first, latest->version())) {
    const lake::Commit commit = latest->table()->ReadCommit(version);
    CheckColumnsLast(*latest, version, commit);
    may_be_retyped = may_be_retyped || (commit.metadata && !commit.removes.empty());
    std::vector<Piece> pieces = PiecesOf(*latest, version, commit);
    const auto has_whole_file = [&](const char* type) {
      return std::ranges::any_of(pieces, [&](const Piece& piece) {
        return piece.change_type == type && !piece.only_rows;
      });
    };
    const bool may_copy_rows = has_whole_file(kDelete) && has_whole_file(kInsert);
    for (Piece& piece : pieces) {
      AddPiece(may_copy_rows ? rewritten : certain, std::move(piece), version);
    }
  }
  if (certain.files.empty() && rewritten.files.empty()) {
    return std::nullopt;
  }
  if (may_be_retyped && first > 0) {
    CheckValuesLast(session, *latest, lake::LastVersionWithSameRows(*latest, first - 1));
  }
  RequireFiles(certain);
  RequireFiles(rewritten);
  const bool has_rewrites = !rewritten.files.empty();
  engine::Expansion changes{
      .relations = {session.Scan(std::move(certain)), session.Scan(std::move(rewritten))}};
  std::string query = "FROM " + changes.relations[0].sql();
  if (has_rewrites) {
    // A row that one commit both took out and put in was only copied.
    const std::string columns = engine::QuoteNames(schema::FieldNames(latest->schema()));
    query += fmt::format(
        " UNION ALL SELECT {0}, if(__silt_net > 0, {1}, {2}), {3} FROM ("
        "SELECT *, unnest(range(abs(__silt_net))) FROM ("
        "SELECT {0}, {3}, sum(if({4} = {1}, 1, -1))::BIGINT AS __silt_net FROM {5} GROUP BY {0}, "
        "{3}))",
        columns, engine::QuoteText(kInsert), engine::QuoteText(kDelete), kVersionColumn,
        kChangeTypeColumn, changes.relations[1].sql());
  }
  changes.query = WithSequence(*latest, query);
  return changes;
}

SignedFiles ChangedFiles(const lake::Snapshot& latest, int64_t first,
                         const std::function<void(const lake::Metadata&)>& on_metadata) {
  SignedFiles files{engine::ScanSpec::LayoutOf(latest), engine::ScanSpec::LayoutOf(latest)};
  for (const int64_t version : latest.table()->VersionsBetween(first, latest.version())) {
    lake::Commit commit = latest.table()->ReadCommit(version);
    if (commit.metadata) {
      on_metadata(commit.metadata());
    }
    const Json metrics =
        commit.info.is_object() ? commit.info.value("operationMetrics", Json()) : Json();
    for (const char* name : {"numCopiedRows", "numTargetRowsCopied"}) {
      if (metrics.is_object() && metrics.value(name, Json()).is_string()) {
        files.copied_rows += ParseInteger(metrics[name].get<std::string>()).value_or(0);
      }
    }
    commit.change_files.clear();
    for (Piece& piece : PiecesOf(latest, version, commit)) {
      engine::ScanSpec& spec =
          piece.change_type == std::string_view(kInsert) ? files.added : files.removed;
      spec.Add(std::move(piece.file)).only_rows = std::move(piece.only_rows);
    }
  }
  RequireFiles(files.added);
  RequireFiles(files.removed);
  return files;
}

engine::Expansion RowsAsInserts(engine::Session& session, const lake::SnapshotPtr& snapshot) {
  engine::ScanSpec spec = ChangeLayout(*snapshot);
  for (const DataFile& file : snapshot->files()) {
    AddPiece(spec, {file, kInsert}, snapshot->version());
  }
  const engine::Relation rows = session.Scan(std::move(spec));
  return {WithSequence(*snapshot, "FROM " + rows.sql()), {rows}};
}

}  // namespace silt::table
