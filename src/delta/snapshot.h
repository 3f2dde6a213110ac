#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "delta/actions.h"
#include "delta/column_mapping.h"
#include "delta/log.h"

namespace silt::delta {

// A table at one version. It never changes, and threads may share it. The list of files is read
// when it is first asked for, so that an append costs the same however many there are.
class Snapshot {
 public:
  // Throws if the log is damaged or the table needs what silt cannot read.
  static SnapshotPtr Load(const Log& log, const LogListing& listing, int64_t version);
  // The table after `base`, or from nothing if that is null, and the commits with these texts.
  static SnapshotPtr Extend(const Log& log, const SnapshotPtr& base,
                            const std::vector<std::string>& commits);

  const Log& log() const { return log_; }
  int64_t version() const { return version_; }
  // See Log::CommitDigest.
  const std::string& commit_digest() const { return commit_digest_; }
  // Of the checkpoint that it was read from, or -1.
  int64_t checkpoint_version() const { return checkpoint_.version; }

  const Protocol& protocol() const { return protocol_; }
  const Metadata& metadata() const { return metadata_; }
  const Schema& schema() const { return metadata_.schema; }
  ColumnMapping mapping() const { return ColumnMappingOf(protocol_, metadata_); }
  std::optional<int64_t> TransactionVersion(std::string_view app_id) const;

  // In the order of their first addition.
  const std::vector<FileAction>& files() const;
  // They are not kept, since a table that is written often has far more of them than files.
  std::vector<FileAction> ReadTombstones() const;

  // All that a checkpoint holds, less tombstones from before `oldest_tombstone_ms`.
  CheckpointState State(int64_t oldest_tombstone_ms) const;
  // The same table, which rests on the checkpoint just written of it and forgets the commits
  // before.
  SnapshotPtr FromCheckpoint(const std::string& path) const;

  explicit Snapshot(Log log) : log_(std::move(log)) {}

 private:
  using FileSet = std::vector<FileAction>;

  void ReadCheckpoint(const Checkpoint& checkpoint);
  void ReadCommits(const LogListing& listing, int64_t version);
  void Apply(const Actions& actions);
  void Append(std::string_view text, const std::string& path);
  void Validate();
  std::shared_ptr<Snapshot> Copy() const;
  std::vector<FileAction> WithLaterTombstones(const std::vector<FileAction>& earlier) const;

  Log log_;
  int64_t version_ = -1;
  std::string commit_digest_;
  std::optional<Protocol> found_protocol_;
  Protocol protocol_;
  Json metadata_json_;
  Metadata metadata_;
  std::map<std::string, SetTransaction, std::less<>> transactions_;
  std::map<std::string, DomainMetadata> domains_;

  // The files are those of `checkpoint_`, changed by `tail_`. If there are `earlier_files_`, they
  // stand for the checkpoint and the first `earlier_tail_size_` of the tail.
  Checkpoint checkpoint_{.version = -1};
  std::shared_ptr<const FileSet> earlier_files_;
  size_t earlier_tail_size_ = 0;
  std::vector<std::shared_ptr<const Actions>> tail_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<const FileSet> files_;
};

}  // namespace silt::delta
