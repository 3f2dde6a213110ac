// A file that an expired commit names is needed by a later version only if the oldest retained
// version has it too, or if a restore has brought it back.

#include "table/sweep.h"

#include <algorithm>
#include <mutex>

#include "base/clock.h"
#include "base/parallel.h"
#include "base/strings.h"
#include "lake/properties.h"
#include "storage/path.h"
#include "table/progress.h"

namespace silt::table {
namespace {

// What a listing finds beyond this is left to the next sweep, so that no run stalls.
constexpr size_t kMostListedFiles = 10'000;

// Calls `visit`, one at a time, with each of these commits that the log has.
void ForEachCommit(const lake::Table& table, const std::vector<int64_t>& versions,
                   const std::function<void(int64_t, const lake::Commit&)>& visit) {
  std::mutex mutex;
  ForEachAtOnce(versions.size(), [&](size_t i) {
    try {
      const lake::Commit commit = table.ReadCommit(versions[i]);
      const std::scoped_lock lock(mutex);
      visit(versions[i], commit);
    } catch (const lake::HistoryGoneError&) {
      return;  // An earlier cleaning was cut short.
    }
  });
}

bool MayBringFilesBack(const lake::Commit& commit) {
  return ContainsIgnoreCase({"", "RESTORE", "CLONE", "PROMOTE", "UNDO PROMOTION"},
                            Member<std::string>(commit.info, "operation").value_or(""));
}

// Unasked, silt deletes no file that someone may have put there on purpose.
bool IsPlacedLikeDataFile(std::string_view path) {
  constexpr size_t kIdLength = 36;
  std::vector<std::string> folders = Split(path, '/');
  const std::string name = std::move(folders.back());
  folders.pop_back();
  const bool has_such_name =
      name.size() > kIdLength && ((name.starts_with("part-") && name.ends_with(".parquet")) ||
                                  (name.starts_with("deletion_vector_") && name.ends_with(".bin")));
  return path.starts_with(kStagingPrefix) ||
         (has_such_name && std::ranges::all_of(folders, [](const std::string& folder) {
            return folder == "_change_data" || folder.find('=') != std::string::npos;
          }));
}

}  // namespace

Sweep::Sweep(engine::Session& session, lake::SnapshotPtr latest)
    : session_(session),
      latest_(std::move(latest)),
      table_(latest_->table()),
      retention_ms_(lake::Number(latest_->metadata(), lake::property::kLogRetention)) {}

bool Sweep::is_allowed() const {
  return session_.database().warehouse().knows_readers &&
         table_->root().starts_with(session_.warehouse().root() + "/");
}

void Sweep::NoteExpiring(int64_t first, int64_t kept_from) {
  kept_from_ = kept_from;
  const auto note = [&](int64_t /*version*/, const lake::Commit& commit) {
    for (const auto* files : {&commit.removes, &commit.change_files}) {
      for (const schema::DataFile& file : *files) {
        // A shallow clone's files are another table's.
        std::ranges::copy_if(
            LocationsOf(*table_, file), std::inserter(expired_files_, expired_files_.end()),
            [&](const std::string& path) { return path.starts_with(table_->root() + "/"); });
      }
    }
    if (HasProgress(commit)) {
      expired_records_.insert(commit.app_versions.at(kProgressAppId));
    }
  };
  ForEachCommit(*table_, table_->VersionsBetween(first, kept_from), note);
}

std::string Sweep::NotePath() const {
  return storage::JoinPath(table_->root(), "_silt/sweep.json");
}

Sweep::Note Sweep::ReadNote() const {
  Note note{.seen = kept_from_};
  try {
    const Json stored = Json::parse(table_->storage().ReadIfPresent(NotePath()).value_or(""));
    const int64_t listed_ms = stored.at("listed_at");
    const int64_t seen = stored.at("seen");
    if (listed_ms > NowMillis() - retention_ms_ && seen <= latest_->version() &&
        (seen < kept_from_ || stored.at("commit") == table_->CommitDigest(seen))) {
      note = {std::max(seen, kept_from_), stored.at("restores"), listed_ms};
    }
  } catch (const Json::exception&) {
    return note;
  }
  std::erase_if(note.restores, [&](int64_t version) { return version <= kept_from_; });
  return note;
}

// Without a note from before, it reads every retained commit, and so knows all files that are
// needed.
FileReferences Sweep::FindReferences(Note& note) const {
  FileReferences references(session_.warehouse(), *latest_);
  const int64_t cutoff_ms =
      NowMillis() - lake::Number(latest_->metadata(), lake::property::kFileRetention);
  for (const schema::DataFile& file : latest_->ReadTombstones()) {
    references.Add(file, file.timestamp_ms > cutoff_ms);
  }
  const lake::SnapshotPtr oldest = table_->At(kept_from_);
  for (const schema::DataFile& file : oldest->files()) {
    references.Add(file, true);
  }
  std::vector<int64_t> versions = table_->VersionsBetween(note.seen + 1, latest_->version());
  versions.insert(versions.end(), note.restores.begin(), note.restores.end());
  ForEachCommit(*table_, versions, [&](int64_t version, const lake::Commit& commit) {
    references.Add(commit, true);
    if (MayBringFilesBack(commit)) {
      note.restores.insert(version);
    }
  });
  note.seen = latest_->version();
  return references;
}

std::vector<std::string> Sweep::ExpiredState(const Note& note) const {
  std::set<int64_t> versions = note.restores;
  versions.insert({kept_from_, table_->LatestVersion().value_or(kept_from_)});
  std::set<int64_t> kept;
  for (const int64_t version : expired_records_.empty() ? std::set<int64_t>() : versions) {
    if (const auto id = table_->TransactionVersion(kProgressAppId, version)) {
      kept.insert(*id);
    }
  }
  return FilesOnlyOfRecords(table_, expired_records_, kept);
}

// Returns false if it has left some for later.
bool Sweep::AddListed(const FileReferences& references, std::set<std::string>& garbage) const {
  const int64_t cutoff_ms = NowMillis() - std::max(retention_ms_, kMillisPerHour);
  std::vector<std::string> found = StaleProgressFiles(*latest_, cutoff_ms, kept_from_);
  WalkDataFiles(session_.warehouse(), *latest_,
                [&](std::string_view path, const storage::FileInfo& info) {
                  const std::optional<bool> is_needed = references.IsNeeded(path);
                  if (is_needed ? !*is_needed
                                : info.modified_ms() < cutoff_ms && IsPlacedLikeDataFile(path)) {
                    found.push_back(storage::JoinPath(table_->root(), path));
                  }
                });
  std::ranges::copy(found | std::views::take(kMostListedFiles),
                    std::inserter(garbage, garbage.end()));
  return found.size() <= kMostListedFiles;
}

void Sweep::Run() {
  Note note = ReadNote();
  const FileReferences references = FindReferences(note);
  std::set<std::string> garbage = std::move(expired_files_);
  std::erase_if(garbage, [&](const auto& path) { return references.IsNeeded(path) == true; });
  std::ranges::move(ExpiredState(note), std::inserter(garbage, garbage.end()));
  if (note.listed_ms == 0 && AddListed(references, garbage)) {
    note.listed_ms = NowMillis();
  }
  DeleteFiles(table_->storage(),
              WithDerivedFiles(session_, latest_, {garbage.begin(), garbage.end()}, false));
  table_->storage().Replace(NotePath(), ToText({{"seen", note.seen},
                                                {"commit", latest_->commit_digest()},
                                                {"restores", note.restores},
                                                {"listed_at", note.listed_ms}}));
}

}  // namespace silt::table
