#include "table/restore.h"

#include <algorithm>

#include "delta/properties.h"
#include "table/changes.h"

namespace silt::table {
namespace {

// Column ids must never be used twice, and commit times must go on rising.
delta::Metadata RestoredMetadata(const delta::Metadata& current, delta::Metadata old) {
  using namespace delta::property;
  for (const char* name :
       {kMaxColumnId, kInCommitTimestamps, kInCommitTimestampsFrom, kInCommitTimestampsSince}) {
    old.configuration.erase(name);
    if (const auto found = current.configuration.find(name); found != current.configuration.end()) {
      old.configuration.insert(*found);
    }
  }
  return old;
}

}  // namespace

RestoreCounts Restore(Change& change, const delta::SnapshotPtr& target) {
  const delta::Log& log = change.log();
  std::map<std::pair<std::string, std::string>, const delta::FileAction*> present;
  for (const delta::FileAction& file : change.base()->files()) {
    present[{log.Locate(file), file.DeletionVectorId()}] = &file;
  }
  RestoreCounts counts;
  engine::ScanSpec restored = engine::ScanSpec::LayoutOf(*target);
  for (delta::FileAction file : target->files()) {
    if (present.erase({log.Locate(file), file.DeletionVectorId()}) == 0) {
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
  change.engine().warehouse().RecordRead(log.root(), delta::AnyFile);
  return counts;
}

}  // namespace silt::table
