#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "delta/actions.h"
#include "delta/log_files.h"
#include "storage/storage.h"

namespace silt::delta {

class Snapshot;
using SnapshotPtr = std::shared_ptr<const Snapshot>;

// A version was asked for that the log no longer holds.
class HistoryGoneError : public Error {
 public:
  using Error::Error;
};

enum class CheckpointPart : uint8_t {
  kTable,  // All but add and remove actions.
  kFiles,
};

// Parquet, which this layer leaves to the engine.
class CheckpointCodec {
 public:
  virtual ~CheckpointCodec() = default;
  virtual Actions Read(const std::string& path, CheckpointPart part) = 0;
  // Writes `actions`, the state of `snapshot`, as a new file.
  virtual void Write(const std::string& path, const Snapshot& snapshot, const Actions& actions) = 0;
};

// The log of the table at `root`, which need not exist. Holds no state and is cheap to copy.
class Log {
 public:
  Log(storage::Storage& storage, CheckpointCodec& codec, std::string root)
      : storage_(&storage), codec_(&codec), root_(std::move(root)) {}

  storage::Storage& storage() const { return *storage_; }
  CheckpointCodec& codec() const { return *codec_; }
  const std::string& root() const { return root_; }
  std::string PathOf(std::string_view log_file) const;
  // Where the data file lies, given its path in an action.
  std::string Locate(const FileAction& file) const;

  LogListing ListAll() const;
  // From the newest checkpoint that _last_checkpoint knows of.
  LogListing ListTail() const;

  // Null if there is no table.
  SnapshotPtr Latest() const;
  SnapshotPtr At(int64_t version) const;

  Actions ReadCommit(int64_t version) const;
  // Tells this commit from one of the same version in a table that was dropped and made again.
  // Empty if the commit's file is gone.
  std::string CommitDigest(int64_t version) const;

  // The version that `app_id` had recorded at table version `at`. Reads no checkpoint if a recent
  // commit tells.
  std::optional<int64_t> TransactionVersion(std::string_view app_id, int64_t at) const;

 private:
  storage::Storage* storage_;
  CheckpointCodec* codec_;
  std::string root_;
};

}  // namespace silt::delta
