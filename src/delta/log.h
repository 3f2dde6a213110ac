#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "delta/actions.h"
#include "delta/log_files.h"
#include "delta/managed_commits.h"
#include "lake/table.h"
#include "storage/storage.h"

namespace silt::delta {

class Snapshot;
using SnapshotPtr = std::shared_ptr<const Snapshot>;

enum class CheckpointPart : uint8_t {
  kTable,  // All but add and remove actions.
  kAdds,
  kRemoves,
};

// What goes into a checkpoint: `actions`, and those tombstones of the checkpoint before that have
// neither expired nor been touched since.
struct CheckpointState {
  Actions actions;
  std::vector<std::string> earlier_parts;
  int64_t oldest_tombstone_ms = 0;
  std::set<std::pair<std::string, std::string>> touched;  // Paths, each with a DeletionVectorId.
};

// Reads and writes the Parquet of checkpoints.
class CheckpointCodec {
 public:
  virtual ~CheckpointCodec() = default;
  virtual Actions Read(const std::string& path, CheckpointPart part) = 0;
  // Writes the state of `snapshot` as a new file, and returns its number of actions.
  virtual int64_t Write(const std::string& path, const Snapshot& snapshot,
                        const CheckpointState& state) = 0;
};

// The log of the table at `root`, which need not exist. It is cheap to copy.
class Log {
 public:
  // The log lies in `folder` or, if that is empty, where the protocol has it.
  Log(storage::Storage& storage, CheckpointCodec& codec, std::string root, std::string folder = "");

  // The same log, whose commits this catalog decides on.
  Log ManagedBy(std::shared_ptr<lake::Arbiter> catalog) const;
  // Null unless it has such a catalog.
  const std::shared_ptr<ManagedCommits>& arbiter() const { return arbiter_; }

  storage::Storage& storage() const { return *storage_; }
  CheckpointCodec& codec() const { return *codec_; }
  const std::string& root() const { return root_; }
  const std::string& folder() const { return folder_; }
  std::string PathOf(std::string_view log_file) const;
  // Where the data file lies, given its path in an action.
  std::string Locate(const schema::DataFile& file) const;

  // What _last_checkpoint says, or an empty object. It may name a checkpoint that is gone.
  Json ReadHint() const;
  LogListing ListAll() const;
  // From the newest checkpoint that _last_checkpoint knows of.
  LogListing ListTail() const;

  // What a listing tells of the files of the commits from version `first` on.
  std::map<int64_t, storage::FileInfo> StatCommits(int64_t first) const;

  // The files that it takes to read each of these versions that is still kept, from the log's
  // folder.
  std::vector<std::string> FilesOfVersions(int64_t first, int64_t last) const;

  // Null if there is no table.
  SnapshotPtr Latest() const;
  SnapshotPtr At(int64_t version) const;

  Actions ReadCommit(int64_t version) const;
  // Of one file of a checkpoint. Only one in JSON gives its add and remove actions too.
  Actions ReadCheckpointFile(std::string_view name) const;
  // Tells this commit from one of the same version in a table that was dropped and made again.
  // Empty if the commit's file is gone.
  std::string CommitDigest(int64_t version) const;

  // The version that `app_id` had recorded at table version `at`. Reads no checkpoint if a recent
  // commit tells.
  std::optional<int64_t> TransactionVersion(std::string_view app_id, int64_t at) const;

 private:
  LogListing Ratified(LogListing listing) const;
  std::optional<LogListing> ProbeTail(int64_t checkpoint) const;

  storage::Storage* storage_;
  CheckpointCodec* codec_;
  std::string root_;
  std::string folder_;
  std::shared_ptr<ManagedCommits> arbiter_;
  // The newest version that a listing has shown. Copies share it, so that they need not list a long
  // history again and again.
  std::shared_ptr<std::atomic<int64_t>> listed_ = std::make_shared<std::atomic<int64_t>>(0);
};

}  // namespace silt::delta
