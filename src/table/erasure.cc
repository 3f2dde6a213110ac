#include "table/erasure.h"

#include "iceberg/format.h"
#include "storage/path.h"
#include "table/optimize.h"
#include "table/progress.h"
#include "table/publication.h"

namespace silt::table {
namespace {

bool IsOfTable(std::string_view path) {
  return path.ends_with(".parquet") || path.ends_with(".bin") || path.starts_with(kStagingPrefix) ||
         path.starts_with(fmt::format("{}/", lake::kIcebergFolder));
}

}  // namespace

Erasure::Erasure(engine::Session& session, lake::TablePtr table)
    : session_(session), table_(std::move(table)) {
  Change change(session, table_);
  RewriteSoftDeleted(change, std::nullopt);
  const lake::SnapshotPtr latest =
      change.empty() ? change.base()
                     : change.CommitWithoutUpkeep({"REORG", {{"applyPurge", "true"}}});
  folders_ = WalkDataFiles(session.warehouse(), *latest,
                           [&](std::string_view path, const storage::FileInfo& /*info*/) {
                             data_files_.push_back(storage::JoinPath(table_->root(), path));
                           });
  progress_files_ = ListProgressFiles(table_);
}

lake::SnapshotPtr Erasure::CommitFence(Change& change, lake::Operation operation) {
  change.transaction().ConflictWithAll();
  // A tombstone tells its file's partition values.
  fence_ = change.CommitWithoutUpkeep(std::move(operation))->ForceCheckpoint(false);
  session_.warehouse().Pin(fence_);
  return fence_;
}

FileTally Erasure::Finish() {
  storage::Storage& storage = table_->storage();
  std::vector<std::string> garbage = PublishWithoutHistory(session_, fence_);
  fence_->TruncateHistory();

  const FileReferences references(session_.warehouse(), *fence_);
  for (const std::string& path : data_files_) {
    if (!references.IsNeeded(path)) {
      (IsOfTable(storage::Relative(table_->root(), path)) ? garbage : strangers_).push_back(path);
    }
  }
  std::set<std::string> needed;
  for (const int64_t version : {fence_->version(), table_->LatestVersion().value_or(0)}) {
    if (const auto progress = ReadProgress(table_, version)) {
      std::ranges::move(FilesOfRecord(table_, *progress), std::inserter(needed, needed.end()));
    }
  }
  std::ranges::copy_if(progress_files_, std::back_inserter(garbage),
                       [&](const std::string& path) { return !needed.contains(path); });
  const FileTally tally = Measure(storage, garbage);
  DeleteFiles(storage, garbage);
  engine::RemoveIndexes(session_, *table_);

  // A power failure must not bring any of it back.
  std::set<std::string> parents = {storage::JoinPath(table_->root(), "_silt")};
  std::ranges::transform(garbage, std::inserter(parents, parents.end()), storage::ParentOf);
  for (const std::string& folder : storage::IsUrl(table_->root()) ? decltype(parents)() : parents) {
    if (storage.Stat(folder)) {
      storage.Sync(folder);
    }
  }
  // The name of a partition's folder tells its value. Only an empty one goes.
  for (const std::string& folder :
       storage::IsUrl(table_->root()) ? decltype(folders_)() : folders_) {
    storage.Remove(folder);
  }
  return tally;
}

}  // namespace silt::table
