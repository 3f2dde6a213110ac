#pragma once

#include "iceberg/deletes.h"
#include "lake/table.h"

namespace silt::iceberg {

// Tells the files of a table's snapshots, and what each has changed. It remembers the manifests
// that it has read of late. Threads may share it.
class FileLists {
 public:
  FileLists(storage::Storage& storage, DeleteReader& deletes)
      : storage_(storage), deletes_(deletes) {}

  std::vector<schema::DataFile> FilesOf(const TableState& state, const SnapshotRecord& snapshot);
  // Fills in the files. Throws lake::HistoryGoneError if they cannot be told any more.
  void FindChanges(const TableState& state, const SnapshotRecord& snapshot, lake::Commit& commit);

 private:
  struct Listed {
    Entry entry;
    schema::DataFile file;  // Unless it is a delete file.
  };
  using ListedPtr = std::shared_ptr<const Listed>;

  std::vector<Manifest> ManifestsOf(const TableState& state, const SnapshotRecord& snapshot);
  // Their live entries, those of the last manifest first, since writers put the newest in front.
  std::vector<ListedPtr> EntriesOf(const TableState& state, const std::vector<Manifest>& manifests);
  std::vector<schema::DataFile> WithDeletes(const TableState& state,
                                            const std::vector<ListedPtr>& entries);

  storage::Storage& storage_;
  DeleteReader& deletes_;
  std::mutex mutex_;
  std::unordered_map<std::string, std::vector<ListedPtr>> known_;
  size_t most_manifests_ = 0;  // In one snapshot.
};

}  // namespace silt::iceberg
