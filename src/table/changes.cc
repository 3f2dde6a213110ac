#include "table/changes.h"

#include <algorithm>
#include <unordered_map>

#include "base/clock.h"
#include "base/parallel.h"
#include "base/strings.h"
#include "delta/deletion_vector.h"
#include "delta/history.h"
#include "delta/properties.h"
#include "engine/quote.h"
#include "storage/path.h"
#include "table/change.h"
#include "table/upsert.h"

namespace silt::table {
namespace {

using delta::FileAction;
using delta::TypeId;

constexpr const char* kVersionColumn = "_commit_version";
constexpr const char* kTimestampColumn = "_commit_timestamp";

// Files, or parts of them, that one commit put into the table or took out of it.
struct Piece {
  FileAction file;
  const char* change_type = nullptr;  // Null for a change-data file, whose rows each say.
  std::shared_ptr<const delta::RowSet> only_rows;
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

void AddDifference(const delta::Log& log, const FileAction& before, const FileAction& after,
                   std::vector<Piece>& pieces) {
  const delta::RowSet old_rows = delta::ReadDeletedRows(log.storage(), log.root(), before);
  const delta::RowSet new_rows = delta::ReadDeletedRows(log.storage(), log.root(), after);
  for (const auto& [type, more, fewer] :
       {std::tuple(kDelete, &new_rows, &old_rows), std::tuple(kInsert, &old_rows, &new_rows)}) {
    auto rows = std::make_shared<delta::RowSet>(*more);
    *rows -= *fewer;
    if (!rows->empty()) {
      pieces.push_back({after, type, std::move(rows)});
    }
  }
}

// Old writers left partition values out of remove actions.
void RestorePartitionValues(const delta::Log& log, int64_t version, std::vector<Piece>& pieces) {
  const delta::SnapshotPtr before = log.At(version - 1);
  std::unordered_map<std::string, const FileAction*> files;
  for (const FileAction& file : before->files()) {
    files[log.Locate(file)] = &file;
  }
  for (Piece& piece : pieces) {
    if (const auto found = files.find(log.Locate(piece.file)); found != files.end()) {
      piece.file.partition_values = found->second->partition_values;
    }
  }
}

std::vector<Piece> PiecesOf(const delta::Snapshot& table, int64_t version,
                            const delta::Actions& commit) {
  const delta::Log& log = table.log();
  std::vector<Piece> pieces;
  pieces.reserve(commit.change_files.size());
  for (const FileAction& file : commit.change_files) {
    pieces.push_back({file});
  }
  if (!pieces.empty() || IsIdleMerge(commit.commit_info)) {
    return pieces;
  }
  std::map<std::string, const FileAction*> removed;
  for (const FileAction& file : commit.removes) {
    if (file.data_change) {
      removed[log.Locate(file)] = &file;
    }
  }
  for (const FileAction& file : commit.adds) {
    if (const auto before = removed.extract(log.Locate(file))) {
      try {
        AddDifference(log, *before.mapped(), file, pieces);
      } catch (const storage::NotFoundError& error) {
        throw delta::HistoryGoneError("version {} was vacuumed away: {}.", version, error.what());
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
  if (lacks_partition_values && !table.metadata().partition_columns.empty()) {
    RestorePartitionValues(log, version, pieces);
  }
  return pieces;
}

// Files from before a table was replaced under column mapping would read as all NULL.
void CheckColumnsLast(const delta::Snapshot& table, int64_t version, const delta::Actions& commit) {
  if (commit.metadata.is_null() || version == 0 || table.mapping() == delta::ColumnMapping::kNone ||
      !std::ranges::any_of(commit.removes, &FileAction::data_change)) {
    return;
  }
  const delta::SnapshotPtr before = table.log().At(version - 1);
  for (const delta::Field& old : before->schema()) {
    const delta::Field* now = delta::FindField(table.schema(), old.name);
    if (now != nullptr &&
        delta::PhysicalName(*now, table.mapping()) != delta::PhysicalName(old, before->mapping())) {
      throw delta::HistoryGoneError(
          "version {} of {} replaced its column {}, so changes cannot be "
          "followed across it.",
          version, table.log().root(), old.name);
    }
  }
}

// The table's layout with _change_type, which a change-data file stores, and _commit_version.
engine::ScanSpec ChangeLayout(const delta::Snapshot& table) {
  for (const char* name : {kChangeTypeColumn, kVersionColumn}) {
    if (delta::FindField(table.schema(), name) != nullptr) {
      throw Error("{} has a column named {}, which change rows need for themselves. Rename it.",
                  table.log().root(), name);
    }
  }
  engine::ScanSpec spec = engine::ScanSpec::LayoutOf(table);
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
std::string WithSequence(const delta::Snapshot& table, const std::string& changes) {
  if (delta::FindField(table.schema(), kSequenceColumn) != nullptr) {
    throw Error("{} has a column named {}, which change rows need for themselves. Rename it.",
                table.log().root(), kSequenceColumn);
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
    const auto& vector = file.action->deletion_vector;
    for (const auto& path :
         {std::optional(spec.log.Locate(*file.action)),
          vector ? delta::DeletionVectorLocation(spec.log.root(), *vector) : std::nullopt}) {
      if (path && !spec.log.storage().Stat(*path)) {
        throw delta::HistoryGoneError("{} is missing: it was vacuumed away, or deleted.", *path);
      }
    }
  };
  if (storage::IsUrl(spec.log.root())) {
    ForEachAtOnce(spec.files.size(), require);
  } else {
    std::ranges::for_each(std::views::iota(size_t{0}, spec.files.size()), require);
  }
}

engine::Expansion ChangeFeed(engine::Engine& engine, const delta::SnapshotPtr& latest,
                             int64_t first, int64_t last) {
  const delta::Log& log = latest->log();
  // As in Spark, the newest schema is used, unless columns may have been renamed or dropped.
  const bool uses_latest =
      last == latest->version() || latest->mapping() == delta::ColumnMapping::kNone;
  const delta::SnapshotPtr table = uses_latest ? latest : log.At(last);
  engine::ScanSpec spec = ChangeLayout(*table);
  spec.AddConstantColumn({kTimestampColumn, {TypeId::kTimestamp}});
  auto times_ms = delta::CommitTimes(*latest);
  bool is_on = delta::Flag(log.At(first)->metadata(), delta::property::kChangeDataFeed);
  for (int64_t version = first; version <= last; ++version) {
    const delta::Actions commit = log.ReadCommit(version);
    if (!commit.metadata.is_null()) {
      is_on =
          delta::Flag(delta::MetadataFromJson(commit.metadata), delta::property::kChangeDataFeed);
    }
    if (!is_on) {
      throw Error(
          "version {} of {} was written without the change data feed. Start at a later "
          "version, and switch the feed on with ALTER TABLE ... SET TBLPROPERTIES ({} = true).",
          version, log.root(), delta::property::kChangeDataFeed);
    }
    CheckColumnsLast(*table, version, commit);
    for (Piece& piece : PiecesOf(*table, version, commit)) {
      piece.file.partition_values[kTimestampColumn] = FormatIsoTime(times_ms[version] * 1000);
      AddPiece(spec, std::move(piece), version);
    }
  }
  RequireFiles(spec);
  const engine::Relation changes = engine.Scan(std::move(spec));
  return {"FROM " + changes.sql(), {changes}};
}

std::optional<engine::Expansion> ChangeRows(engine::Engine& engine,
                                            const delta::SnapshotPtr& latest, int64_t first) {
  engine::ScanSpec certain = ChangeLayout(*latest);
  engine::ScanSpec rewritten = certain;
  for (int64_t version = first; version <= latest->version(); ++version) {
    const delta::Actions commit = latest->log().ReadCommit(version);
    CheckColumnsLast(*latest, version, commit);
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
  RequireFiles(certain);
  RequireFiles(rewritten);
  const bool has_rewrites = !rewritten.files.empty();
  engine::Expansion changes{
      .relations = {engine.Scan(std::move(certain)), engine.Scan(std::move(rewritten))}};
  std::string query = "FROM " + changes.relations[0].sql();
  if (has_rewrites) {
    // A row that one commit both took out and put in was only copied.
    const std::string columns = engine::QuoteNames(delta::FieldNames(latest->schema()));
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

SignedFiles ChangedFiles(const delta::Snapshot& latest, int64_t first,
                         const std::function<void(const delta::Metadata&)>& on_metadata) {
  SignedFiles files{engine::ScanSpec::LayoutOf(latest), engine::ScanSpec::LayoutOf(latest)};
  for (int64_t version = first; version <= latest.version(); ++version) {
    delta::Actions commit = latest.log().ReadCommit(version);
    if (!commit.metadata.is_null()) {
      on_metadata(delta::MetadataFromJson(commit.metadata));
    }
    const Json metrics = commit.commit_info.is_object()
                             ? commit.commit_info.value("operationMetrics", Json())
                             : Json();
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

engine::Expansion RowsAsInserts(engine::Engine& engine, const delta::SnapshotPtr& snapshot) {
  engine::ScanSpec spec = ChangeLayout(*snapshot);
  for (const FileAction& file : snapshot->files()) {
    AddPiece(spec, {file, kInsert}, snapshot->version());
  }
  const engine::Relation rows = engine.Scan(std::move(spec));
  return {WithSequence(*snapshot, "FROM " + rows.sql()), {rows}};
}

}  // namespace silt::table
