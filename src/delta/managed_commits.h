#pragma once

#include <memory>
#include <mutex>

#include "delta/actions.h"
#include "delta/log_files.h"
#include "lake/arbiter.h"
#include "storage/storage.h"

namespace silt::delta {

// The end of a log whose catalog decides on each commit. Threads may share it.
class ManagedCommits {
 public:
  ManagedCommits(storage::Storage& storage, std::string log_folder,
                 std::shared_ptr<lake::Arbiter> arbiter);

  // Asks the catalog, and makes the listing end where that says. The listing must be the older.
  void Ratify(LogListing& listing);
  // The staged file's name from the log's folder, for a commit that was last seen only as that.
  std::optional<std::string> StagedName(int64_t version) const;
  bool IsPublished(int64_t version) const { return !StagedName(version); }
  // Returns the text that has won the version: this one, or another writer's. Throws
  // lake::CommitUnknownError if the catalog does not tell.
  std::string Commit(int64_t version, const std::string& text, const Json& old_metadata);

 private:
  int64_t Refresh();
  void Publish();

  storage::Storage& storage_;
  std::string folder_;
  std::shared_ptr<lake::Arbiter> arbiter_;
  mutable std::mutex mutex_;
  std::map<int64_t, std::string> staged_;
};

}  // namespace silt::delta
