#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/hash.h"

namespace silt::storage {

// A storage call failed. Unless the call says otherwise, a write may or may not have taken effect.
class StorageError : public Error {
 public:
  using Error::Error;
};

// The file does not exist.
class NotFoundError : public StorageError {
 public:
  using StorageError::StorageError;
};

struct FileInfo {
  int64_t size_bytes = 0;
  int64_t modified_ns = 0;
  // Changes whenever the file is written, even if its modification time is then set back.
  uint64_t stamp = 0;
  bool is_folder = false;
  uint64_t inode = 0;   // An object has none.
  int64_t born_ns = 0;  // When the inode was made, if the file system tells.

  int64_t modified_ms() const { return modified_ns / 1'000'000; }
  bool IsUnchangedSince(const FileInfo& seen) const {
    return stamp == seen.stamp && size_bytes == seen.size_bytes;
  }
};

struct ByteRange {
  int64_t offset = 0;
  int64_t size = 0;
};

// An open file. Several threads may read it at once.
class ReadableFile {
 public:
  virtual ~ReadableFile() = default;
  // As of opening.
  virtual const FileInfo& info() const = 0;
  // Reads exactly `size` bytes, or throws.
  virtual void Read(int64_t offset, char* buffer, size_t size) const = 0;

  std::string ReadString(int64_t offset, size_t size) const;
  // The digest of its first so many bytes.
  Digest Hash(int64_t size_bytes) const;
  // Reads ranges that ascend, in as few calls as pays. The results point into `buffer`.
  std::vector<std::string_view> ReadRanges(std::span<const ByteRange> ranges,
                                           std::string& buffer) const;

 protected:
  // How many bytes between two ranges are cheaper to read than to skip.
  virtual int64_t GapBytes() const { return 4096; }
  // Reads the ranges into `buffer`, one after the other, and nothing beyond them.
  virtual void ReadRuns(std::span<const ByteRange> runs, char* buffer) const;
};

// A new file, written by one thread at a time. Until Finish returns, a crash or destruction may
// leave any part of it behind; afterwards it is whole and durable.
class WritableFile {
 public:
  virtual ~WritableFile() = default;
  virtual void Append(std::string_view bytes) = 0;
  virtual void Finish() = 0;
};

// Held until it is destroyed or the process ends. In an object store it is a lease, which a process
// that stalls may lose.
class Lock {
 public:
  virtual ~Lock() = default;
};

// What Storage::Walk does with what it finds. Paths are relative to the folder walked.
struct Walker {
  // Whether to look at a file or enter a folder.
  std::function<bool(std::string_view path, bool is_folder)> wants;
  std::function<void(std::string_view path, const FileInfo& info)> visit;
  bool follows_links = true;
  // Paths that sort before it are of no interest, so they need not be looked at.
  std::string from;
};

// The outside world's files, by absolute path or URL. Folders come into being as files are written,
// and a missing folder lists as empty. All calls are thread-safe.
class Storage {
 public:
  virtual ~Storage() = default;

  virtual std::optional<FileInfo> Stat(const std::string& path) = 0;
  virtual std::unique_ptr<ReadableFile> Open(const std::string& path) = 0;
  // The names of the files and folders in `folder` that sort at or after `from`, sorted.
  virtual std::vector<std::string> List(const std::string& folder, std::string_view from) = 0;
  // Visits the files below `folder`, in no order.
  virtual void Walk(const std::string& folder, const Walker& walker) = 0;

  // For a name that no one else uses.
  virtual std::unique_ptr<WritableFile> Create(const std::string& path) = 0;
  // Atomic and durable. Returns false, having changed nothing, if the file exists.
  virtual bool PutIfAbsent(const std::string& path, std::string_view bytes) = 0;
  // Atomic, but a power failure may undo it or leave the file empty.
  virtual void Replace(const std::string& path, std::string_view bytes) = 0;
  // Returns false, having changed nothing, if `to` exists. Only a local folder can be moved.
  virtual bool MoveIfAbsent(const std::string& from, const std::string& to) = 0;
  // Makes `to` a durable copy of a file that never changes, in place of whatever was there. It
  // counts as just written. On one disk, or within one S3 bucket, the bytes do not pass through
  // silt.
  virtual void Duplicate(const std::string& from, const std::string& to);
  // Both do nothing if it does not exist. On disk, the first also takes a folder if that is empty.
  virtual void Remove(const std::string& path) = 0;
  virtual void RemoveFolder(const std::string& folder) = 0;
  // Removes a file unless it has been written since `seen`, and returns whether it did. An object
  // store checks and removes in one step, if it can.
  virtual bool RemoveIfUnchanged(const std::string& path, const FileInfo& seen);
  // Makes a file or a folder's entries durable that another program has written.
  virtual void Sync(const std::string& path) = 0;
  // Null if another process holds the lock.
  virtual std::unique_ptr<Lock> TryLock(const std::string& path) = 0;
  // It writes nothing, but a TryLock at the same moment may fail.
  virtual bool IsLocked(const std::string& path) = 0;

  std::string ReadAll(const std::string& path);
  std::optional<std::string> ReadIfPresent(const std::string& path);
  // Create, Append and Finish.
  void WriteNew(const std::string& path, std::string_view bytes);

 protected:
  // MoveIfAbsent where there is no renaming. A crash may leave the file in both places.
  bool MoveByCopying(const std::string& from, const std::string& to);
};

std::unique_ptr<Storage> MakeLocalStorage();
// For URLs. A vendor's SDK is loaded when its first URL comes.
std::unique_ptr<Storage> MakeObjectStorage();
// For both.
std::unique_ptr<Storage> MakeStorage();

}  // namespace silt::storage
