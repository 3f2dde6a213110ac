#include "table/restore.h"

#include <algorithm>

#include "lake/properties.h"
#include "table/changes.h"
#include "table/identity.h"
#include "table/log_upkeep.h"

namespace silt::table {
namespace {

// Column ids must never be used twice, commit times must go on rising, and Iceberg's readers must
// go on finding the table.
lake::Metadata RestoredMetadata(const lake::Metadata& current, lake::Metadata old) {
  using namespace lake::property;
  const int64_t last_id = lake::Number(old, kMaxColumnId);
  for (const char* name : {kMaxColumnId, kInCommitTimestamps, kInCommitTimestampsFrom,
                           kInCommitTimestampsSince, kCheckpointsProtectedBefore, kIceberg}) {
    old.configuration.erase(name);
    if (const auto found = current.configuration.find(name); found != current.configuration.end()) {
      old.configuration.insert(*found);
    }
  }
  if (last_id > lake::Number(old, kMaxColumnId)) {
    old.configuration[kMaxColumnId] = std::to_string(last_id);
  }
  KeepIdentityMarks(old.schema, current.schema);
  old.id = current.id;
  return old;
}

}  // namespace

RestoreCounts Restore(Change& change, const lake::SnapshotPtr& target) {
  const lake::TablePtr& table = change.table();
  std::map<std::pair<std::string, std::string>, const schema::DataFile*> present;
  for (const schema::DataFile& file : change.base()->files()) {
    present[{table->Locate(file), file.DeletionVectorId()}] = &file;
  }
  RestoreCounts counts;
  engine::ScanSpec restored = engine::ScanSpec::LayoutOf(*target);
  for (schema::DataFile file : target->files()) {
    if (present.erase({table->Locate(file), file.DeletionVectorId()}) == 0) {
      ++counts.restored_files;
      counts.restored_bytes += file.size_bytes;
      file.data_change = true;
      change.transaction().Add(*restored.Add(std::move(file)).action);
    }
  }
  RequireFiles(restored);
  for (const auto& [key, file] : present) {
    ++counts.removed_files;
    counts.removed_bytes += file->size_bytes;
    change.transaction().Remove(*file, true);
  }
  change.transaction().SetMetadata(RestoredMetadata(change.metadata(), target->metadata()),
                                   &target->metadata());
  change.session().warehouse().RecordRead(*table, lake::AnyFile);
  return counts;
}

lake::SnapshotPtr CommitRestore(Change& change, const lake::Snapshot& target,
                                lake::Operation operation) {
  lake::SnapshotPtr result = change.CommitWithoutUpkeep(std::move(operation));
  if (target.table()->CommitDigest(target.version()) != target.commit_digest()) {
    throw Error(
        "version {} expired while it was being restored, so its files may be gone. Go back to "
        "version {}.",
        target.version(), change.base()->version());
  }
  MaintainLog(change.session(), result);
  return result;
}

}  // namespace silt::table
