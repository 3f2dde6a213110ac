#include "table/progress.h"

#include <algorithm>
#include <set>

#include "base/hash.h"
#include "base/ids.h"
#include "base/parallel.h"
#include "base/strings.h"
#include "base/units.h"
#include "storage/path.h"
#include "table/evolution.h"
#include "table/rebuild.h"
#include "table/rewind.h"

namespace silt::table {
namespace {

constexpr const char* kRecordFolder = "_silt/progress";
constexpr const char* kStateFolder = "_silt/state";
// This file stands in the log's folder from before a new table's first record until its first
// commit. It tells what a crash has left from a table that has lost its log.
constexpr const char* kUnbornName = ".silt-unborn";
// A txn's version is the batch number above these many random bits, which keep apart the records
// of runs that race for the same batch.
constexpr unsigned kRandomBits = 31;

std::string RecordName(int64_t txn_version) {
  return fmt::format("{:020}.json", txn_version);
}

// 0 for a name that is no record's.
int64_t IdOf(std::string_view record_name) {
  return ParseInteger(record_name.substr(0, record_name.find('.'))).value_or(0);
}

std::string UnbornPath(const lake::TablePtr& table) {
  return storage::JoinPath(table->log_folder(), kUnbornName);
}

std::string Checksum(Json record) {
  record.erase("checksum");
  return HashBytes(ToText(record)).Hex();
}

std::string RecordPath(const lake::TablePtr& table, const std::string& name) {
  return storage::JoinPath(storage::JoinPath(table->root(), kRecordFolder), name);
}

Progress ReadRecord(const lake::TablePtr& table, const std::string& name) {
  const std::string path = RecordPath(table, name);
  const auto text = table->storage().ReadIfPresent(path);
  const Json record = Json::parse(text.value_or(""), nullptr, false);
  const Json format = record.is_object() ? record.value("format", Json()) : Json();
  if (format.is_number() && format > kStateFormat) {
    throw Error("{} is in state format {}, and this silt knows formats up to {}. Upgrade silt.",
                path, format.dump(), kStateFormat);
  }
  if (!format.is_number() || record.value("checksum", Json()) != Checksum(record)) {
    throw Error(
        "the progress record {} is {}. Restore it from a backup, or rebuild the model with "
        "--full-refresh.",
        path, text ? "damaged" : "missing");
  }
  Progress progress = Progress::FromJson(record);
  progress.id = IdOf(name);
  return progress;
}

// Adds where the records and their state files lie. Returns those that are missing or damaged.
std::vector<int64_t> AddFilesOfRecords(const lake::TablePtr& table, const std::vector<int64_t>& ids,
                                       std::set<std::string>& paths) {
  std::vector<int64_t> unreadable;
  std::mutex mutex;
  ForEachAtOnce(ids.size(), [&](size_t i) {
    try {
      const auto files = FilesOfRecord(table, ReadRecord(table, RecordName(ids[i])));
      const std::scoped_lock lock(mutex);
      paths.insert(files.begin(), files.end());
    } catch (const storage::StorageError&) {
      throw;
    } catch (const Error&) {
      const std::scoped_lock lock(mutex);
      unreadable.push_back(ids[i]);
    }
  });
  return unreadable;
}

std::map<std::string, int64_t> ModificationTimes(const lake::TablePtr& table, const char* folder) {
  std::map<std::string, int64_t> times_ms;
  table->storage().Walk(
      storage::JoinPath(table->root(), folder),
      {.wants = [](std::string_view /*path*/, bool is_folder) { return !is_folder; },
       .visit =
           [&](std::string_view name, const storage::FileInfo& info) {
             times_ms.emplace(name, info.modified_ms());
           }});
  return times_ms;
}

int64_t BatchOfRecord(const std::string& record_name) {
  return IdOf(record_name) >> kRandomBits;
}

// Only the newest record must be there.
bool IsVacuumed(const lake::TablePtr& table, int64_t id) {
  const auto latest = table->LatestVersion();
  return latest && table->TransactionVersion(kProgressAppId, *latest) != id &&
         !table->storage().Stat(RecordPath(table, RecordName(id)));
}

// Among all records, committed or not. 0 if there is none.
int64_t LastBatchWritten(const lake::TablePtr& table) {
  const auto records = table->storage().List(storage::JoinPath(table->root(), kRecordFolder), "");
  return records.empty() ? 0 : BatchOfRecord(records.back());
}

// Null for a file that is missing. A large one is not read whole, since that would make a small
// batch cost as much as all of the state.
Json SealOf(const lake::TablePtr& table, const std::string& name) {
  constexpr int64_t kMostHashedBytes = 8 * kMebibyte;
  try {
    const auto file = table->storage().Open(StateFilePath(table, name));
    const int64_t size = file->info().size_bytes;
    return {size, size <= kMostHashedBytes ? HashBytes(file->ReadString(0, size)).Hex() : ""};
  } catch (const storage::NotFoundError&) {
    return nullptr;
  }
}

void Seal(const lake::TablePtr& table, Progress& progress) {
  const auto earlier = std::exchange(progress.seals, {});
  for (const std::string& name : progress.AllFiles()) {
    if (name.ends_with(".parquet")) {
      progress.seals[name] = earlier.contains(name) ? earlier.at(name) : SealOf(table, name);
    }
  }
}

bool ChangesColumns(const lake::TablePtr& table, int64_t version, const lake::Commit& commit) {
  return commit.metadata &&
         (version == 0 ||
          !SchemaDifferences(table->At(version - 1)->schema(), commit.metadata().schema).empty());
}

int64_t CurrentId(const Change& change) {
  return change.base() ? ProgressId(*change.base()) : 0;
}

}  // namespace

int64_t BatchOf(int64_t progress_id) {
  return progress_id >> kRandomBits;
}

int64_t Progress::batch() const {
  return BatchOf(id);
}

std::vector<std::string> Progress::AllFiles() const {
  std::vector<std::string> names = state_files;
  for (const KindState* state : {&kind, &waiting}) {
    for (const auto& [purpose, list] : state->segments) {
      names.insert(names.end(), list.begin(), list.end());
    }
  }
  return names;
}

void Progress::ForEachCursor(const std::function<void(Json& cursor)>& visit) {
  const std::function<void(Json&)> search = [&](Json& value) {
    if (value.is_object() && value.value("version", Json()).is_number() &&
        value.value("commit", Json()).is_string()) {
      visit(value);
    } else if (value.is_object()) {
      std::for_each(value.begin(), value.end(), search);
    }
  };
  for (Json* part : {&source, &inputs, &kind.marks, &waiting.marks}) {
    search(*part);
  }
}

Json Progress::ToJson() const {
  return {{"format", kStateFormat},
          {"batch", batch()},
          {"build_id", build_id},
          {"definition", definition},
          {"inputs", inputs},
          {"source", source},
          {"source_type", source_type},
          {"state_files", state_files},
          {"kind_name", kind_name},
          {"kind", kind.marks},
          {"kind_files", kind.segments},
          {"waiting", waiting.marks},
          {"waiting_files", waiting.segments},
          {"key_types", key_types},
          {"seals", seals},
          {"parts", parts},
          {"schedule", schedule},
          {"restatements", restatements},
          {"lineage", lineage},
          {"function", function},
          {"logic", logic},
          {"fed_at", OrNull(fed_micros)}};
}

Progress Progress::FromJson(const Json& record) {
  return {
      .build_id = record.at("build_id"),
      .definition = record.at("definition"),
      .inputs = record.at("inputs"),
      .source_type = record.at("source_type"),
      .source = record.at("source"),
      .state_files = record.at("state_files"),
      .kind_name = record.value("kind_name", ""),
      .kind = {record.value("kind", Json()), record.value("kind_files", Json::object())},
      .waiting = {record.value("waiting", Json()), record.value("waiting_files", Json::object())},
      .key_types = record.value("key_types", Json()),
      .seals = record.value("seals", Json::object()),
      .parts = record.value("parts", Json()),
      .schedule = record.value("schedule", Json()),
      .restatements = record.value("restatements", int64_t{0}),
      .lineage = record.value("lineage", Json()),
      .function = record.value("function", Json()),
      .logic = record.value("logic", Json()),
      .fed_micros = Member<int64_t>(record, "fed_at")};
}

std::optional<Progress> ReadProgress(const lake::TablePtr& table, int64_t version) {
  if (const auto txn_version = table->TransactionVersion(kProgressAppId, version)) {
    try {
      return ReadRecord(table, RecordName(*txn_version));
    } catch (const Error&) {
      if (IsVacuumed(table, *txn_version)) {
        throw lake::HistoryGoneError("VACUUM has deleted the progress record of version {} of {}",
                                     version, table->root());
      }
      throw;
    }
  }
  // A crash before the first commit leaves a record of batch 1, but never one of a later batch.
  // Only a staged rebuild has such records.
  if (LastBatchWritten(table) > 1 && table->LatestVersion() == version &&
      ListRebuilds(table).empty()) {
    throw Error(
        "the log of {} has lost silt's txn action, so it is unknown what was loaded. Unset "
        "delta.setTransactionRetentionDuration, and rebuild the model with --full-refresh.",
        table->root());
  }
  return std::nullopt;
}

void CheckNeverLoaded(const lake::TablePtr& table) {
  const int64_t batch = LastBatchWritten(table);
  const auto marker = batch == 0 ? std::nullopt : table->storage().Stat(UnbornPath(table));
  const bool is_unborn = batch == 0 || (marker && (batch == 1 || marker->size_bytes > 0));
  if (!is_unborn && !table->LatestVersion()) {
    throw Error(
        "the log {} is gone, so it is unknown what was loaded. Restore it from a backup, or "
        "rebuild the model with --full-refresh.",
        table->log_folder());
  }
}

void CheckSeals(const lake::TablePtr& table, const Progress& progress) {
  for (const auto& [name, seal] : progress.seals) {
    if (const Json found = SealOf(table, name); found != seal) {
      throw Error(
          "the state file {} is {}. Restore it from a backup, or rebuild the model with "
          "--full-refresh.",
          StateFilePath(table, name), found.is_null() ? "missing" : "damaged");
    }
  }
}

bool HasProgress(const lake::Commit& commit) {
  return commit.app_versions.contains(kProgressAppId);
}

// Goes back from `version` to the model's last commit, or to `known_version`. Nothing if another
// program has changed the table since.
static std::optional<int64_t> FindUnchangedSince(const lake::TablePtr& table, int64_t version,
                                                 int64_t known_version) {
  try {
    for (; version > known_version; --version) {
      const lake::Commit commit = table->ReadCommit(version);
      if (const auto target = RewoundTo(commit)) {
        version = *target + 1;
      } else if (HasProgress(commit)) {
        const bool inherits_change = Member<Json>(commit.info, "operationParameters")
                                         .value_or(Json())
                                         .contains(kChangedByOthersParameter);
        return inherits_change ? std::nullopt : std::optional(version);
      } else if (commit.ChangesData() || ChangesColumns(table, version, commit)) {
        return std::nullopt;
      }
    }
  } catch (const lake::HistoryGoneError&) {
    return std::nullopt;
  }
  return version;
}

bool WasChangedByOthers(const lake::TablePtr& table, int64_t known_version) {
  return !FindUnchangedSince(table, table->LatestVersion().value_or(-1), known_version);
}

int64_t OldestToTellChanges(const lake::TablePtr& table, int64_t version) {
  return table->TransactionVersion(kProgressAppId, version)
             ? std::max<int64_t>(0, FindUnchangedSince(table, version, -1).value_or(version))
             : version;
}

int64_t ProgressId(const lake::Snapshot& snapshot) {
  return snapshot.TransactionVersion(kProgressAppId).value_or(0);
}

int64_t BatchAt(const lake::TablePtr& table, int64_t version) {
  return table->TransactionVersion(kProgressAppId, version).value_or(0) >> kRandomBits;
}

int64_t NextBatch(const Change& change) {
  return (CurrentId(change) >> kRandomBits) + 1;
}

void ExpectProgress(const Change& change, int64_t id) {
  if (CurrentId(change) != id) {
    throw lake::ConflictError("another run has moved {} on meanwhile", change.table()->root());
  }
}

void WriteProgress(Change& change, Progress& progress, int64_t batch_number) {
  const uint64_t batch = batch_number;
  progress.id = static_cast<int64_t>((batch << kRandomBits) | (RandomBits() >> (64 - kRandomBits)));
  Seal(change.table(), progress);
  Json record = progress.ToJson();
  record["checksum"] = Checksum(record);
  if (!change.base()) {
    change.table()->storage().PutIfAbsent(UnbornPath(change.table()), "");
  }
  change.WriteSideFile(storage::JoinPath(kRecordFolder, RecordName(progress.id)), ToText(record));
  change.transaction().SetAppVersion(kProgressAppId, progress.id);
}

void NoteStagedFirstLoad(const lake::TablePtr& table) {
  table->storage().Replace(UnbornPath(table), "staged");
  try {
    table->storage().Sync(UnbornPath(table));
  } catch (const storage::NotFoundError&) {
    throw lake::ConflictError("another run has made {} meanwhile", table->root());
  }
  table->storage().Sync(table->log_folder());
}

void NoteFirstCommit(const lake::TablePtr& table) {
  try {
    table->storage().Remove(UnbornPath(table));
  } catch (const storage::StorageError&) {
    return;  // It goes with the log's folder all the same.
  }
}

std::string WriteStateFile(Change& change, std::string_view ending, std::string_view bytes) {
  std::string name;
  change.table()->storage().WriteNew(ReserveStateFile(change, ending, name), bytes);
  return name;
}

std::string ReserveStateFile(Change& change, std::string_view ending, std::string& name) {
  name = NewId().append(ending);
  return change.ReserveSideFile(storage::JoinPath(kStateFolder, name));
}

std::string StateFilePath(const lake::TablePtr& table, const std::string& name) {
  return storage::JoinPath(storage::JoinPath(table->root(), kStateFolder), name);
}

std::vector<std::string> StaleProgressFiles(const lake::Snapshot& latest, int64_t cutoff_ms,
                                            int64_t oldest_in_use) {
  const lake::TablePtr& table = latest.table();
  // Listed first, so that a run that commits meanwhile has its record listed too.
  const auto state_files = ModificationTimes(table, kStateFolder);
  const auto records = ModificationTimes(table, kRecordFolder);
  const std::string current = RecordName(latest.TransactionVersion(kProgressAppId).value_or(0));
  int64_t oldest_needed_batch = BatchOfRecord(current);
  if (oldest_in_use < latest.version() && !table->CommitDigest(oldest_in_use).empty()) {
    oldest_needed_batch = std::min(oldest_needed_batch, BatchAt(table, oldest_in_use));
  }
  for (const auto& [name, time_ms] : records) {
    if (time_ms >= cutoff_ms) {
      oldest_needed_batch = std::min(oldest_needed_batch, BatchOfRecord(name) - 1);
    }
  }
  std::vector<std::string> stale;
  std::vector<int64_t> kept;
  for (const auto& [name, time_ms] : records) {
    if (time_ms < cutoff_ms && BatchOfRecord(name) < oldest_needed_batch) {
      stale.push_back(RecordPath(table, name));
    } else {
      kept.push_back(IdOf(name));
    }
  }
  std::set<std::string> needed;
  // Only a record that a crash cut short may be unreadable, and no commit names such a one.
  const std::vector<int64_t> unreadable = AddFilesOfRecords(table, kept, needed);
  if (records.contains(current) && std::ranges::count(unreadable, IdOf(current)) > 0) {
    ReadRecord(table, current);
  }
  for (const auto& [name, time_ms] : state_files) {
    if (time_ms < cutoff_ms && !needed.contains(StateFilePath(table, name))) {
      stale.push_back(StateFilePath(table, name));
    }
  }
  return stale;
}

std::vector<std::string> FilesOnlyOfRecords(const lake::TablePtr& table,
                                            const std::set<int64_t>& expired,
                                            const std::set<int64_t>& kept) {
  std::set<std::string> needed;
  std::set<std::string> found;
  if (AddFilesOfRecords(table, {kept.begin(), kept.end()}, needed).empty()) {
    AddFilesOfRecords(table, {expired.begin(), expired.end()}, found);
  }
  std::vector<std::string> paths;
  std::ranges::set_difference(found, needed, std::back_inserter(paths));
  return paths;
}

std::vector<std::string> FilesOfRecord(const lake::TablePtr& table, const Progress& progress) {
  std::vector<std::string> paths = {RecordPath(table, RecordName(progress.id))};
  for (const std::string& name : progress.AllFiles()) {
    paths.push_back(StateFilePath(table, name));
  }
  return paths;
}

std::vector<std::string> ListProgressFiles(const lake::TablePtr& table) {
  std::vector<std::string> paths;
  for (const char* part : {kStateFolder, kRecordFolder}) {
    const std::string folder = storage::JoinPath(table->root(), part);
    for (const std::string& name : table->storage().List(folder, "")) {
      paths.push_back(storage::JoinPath(folder, name));
    }
  }
  return paths;
}

}  // namespace silt::table
