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

// A Delta table at one version.
class Snapshot final : public lake::Snapshot {
 public:
  // Throws if the log is damaged or the table needs what silt cannot read.
  static SnapshotPtr Load(const Log& log, const LogListing& listing, int64_t version);
  // The table after `base`, or from nothing if that is null, and the commits with these texts.
  static SnapshotPtr Extend(const Log& log, const Snapshot* base,
                            const std::vector<std::string>& commits);

  // The same object under its own type. Throws std::bad_cast for a snapshot of another format.
  static const Snapshot& Of(const lake::Snapshot& snapshot) {
    return dynamic_cast<const Snapshot&>(snapshot);
  }

  const lake::TablePtr& table() const override { return table_; }
  int64_t version() const override { return version_; }
  const std::string& commit_digest() const override { return commit_digest_; }
  const lake::Metadata& metadata() const override { return metadata_; }
  schema::ColumnMapping mapping() const override { return ColumnMappingOf(protocol_, metadata_); }
  Json FormatDetails() const override;
  std::optional<int64_t> TransactionVersion(std::string_view app_id) const override;
  const std::vector<schema::DataFile>& files() const override;
  // They are not kept, since a table that is written often has far more of them than files.
  std::vector<schema::DataFile> ReadTombstones() const override;
  // They are in-commit timestamps where the table has them, and else the times of the log's files.
  std::map<int64_t, int64_t> CommitTimes(int64_t first) const override;
  lake::SnapshotPtr CheckpointIfDue() const override;
  lake::SnapshotPtr ForceCheckpoint(bool keeps_tombstones) const override;
  bool ExpireHistory(const std::function<int64_t()>& oldest_needed,
                     const lake::BeforeExpiry& before_expiry) const override;
  void TruncateHistory() const override;

  const Log& log() const { return log_; }
  const Protocol& protocol() const { return protocol_; }
  // Null if the table has none of that name.
  const DomainMetadata* FindDomain(const std::string& name) const;
  // The version of the checkpoint that it was read from, or -1.
  int64_t checkpoint_version() const { return checkpoint_.version; }
  // When the first commit after that was made, by its own word. Nothing if there is none.
  std::optional<int64_t> TailStartMillis() const;

  // All that a checkpoint holds, less tombstones from before `oldest_tombstone_ms`.
  CheckpointState State(int64_t oldest_tombstone_ms) const;
  // The same table, which rests on the checkpoint just written of it and forgets the commits
  // before.
  SnapshotPtr FromCheckpoint(const std::string& path) const;

  explicit Snapshot(Log log);

 private:
  using FileSet = std::vector<schema::DataFile>;

  void ReadCheckpoint(const Checkpoint& checkpoint);
  void ReadCommits(const LogListing& listing, int64_t version);
  void Apply(const Actions& actions);
  void Append(std::string_view text, const std::string& path);
  void Validate();
  std::shared_ptr<Snapshot> Copy() const;
  std::vector<schema::DataFile> WithLaterTombstones(
      const std::vector<schema::DataFile>& earlier) const;

  Log log_;
  lake::TablePtr table_;
  int64_t version_ = -1;
  std::string commit_digest_;
  std::optional<Protocol> found_protocol_;
  Protocol protocol_;
  Json metadata_json_;
  lake::Metadata metadata_;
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
