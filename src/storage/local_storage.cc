#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <system_error>
#include <utility>

#include "base/ids.h"
#include "storage/path.h"
#include "storage/storage.h"

namespace silt::storage {
namespace {

bool IsAbsent(int error) {
  return error == ENOENT || error == ENOTDIR;
}

[[noreturn]] void Fail(std::string_view verb, const std::string& path, int error = errno) {
  const std::string cause = std::generic_category().message(error);
  if (IsAbsent(error)) {
    throw NotFoundError("cannot {} {}: {}", verb, path, cause);
  }
  throw StorageError("cannot {} {}: {}", verb, path, cause);
}

// As fstatat does.
bool Inspect(int folder, const char* path, int flags, struct statx& status) {
  return statx(folder, path, flags, STATX_BASIC_STATS | STATX_BTIME, &status) == 0;
}

FileInfo InfoOf(const struct statx& status) {
  const auto nanos = [](const statx_timestamp& time) -> int64_t {
    return (time.tv_sec * 1'000'000'000) + time.tv_nsec;
  };
  return {.size_bytes = static_cast<int64_t>(status.stx_size),
          .modified_ns = nanos(status.stx_mtime),
          .stamp = (31 * static_cast<uint64_t>(nanos(status.stx_ctime))) + nanos(status.stx_mtime),
          .is_folder = S_ISDIR(status.stx_mode),
          .inode = status.stx_ino,
          .born_ns = (status.stx_mask & STATX_BTIME) != 0 ? nanos(status.stx_btime) : 0};
}

class Descriptor {
 public:
  Descriptor(std::string path, int flags)
      : path_(std::move(path)), number_(open(path_.c_str(), flags | O_CLOEXEC, 0666)) {
    if (number_ < 0) {
      Fail((flags & O_CREAT) != 0 ? "create" : "open", path_);
    }
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { close(number_); }

  int number() const { return number_; }
  const std::string& path() const { return path_; }

  void Write(std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t written = write(number_, bytes.data(), bytes.size());
      if (written < 0 && errno != EINTR) {
        Fail("write", path_);
      }
      bytes.remove_prefix(std::max<ssize_t>(written, 0));
    }
  }

  void Sync() const {
    if (fsync(number_) == 0) {
      return;
    }
    const int error = errno;
    // Some file systems cannot sync a folder, and say so with EINVAL.
    if (std::error_code ignored;
        error != EINVAL || !std::filesystem::is_directory(path_, ignored)) {
      Fail("sync", path_, error);
    }
  }

 private:
  std::string path_;
  int number_;
};

void SyncFolder(const std::string& folder) {
  Descriptor(folder, O_RDONLY | O_DIRECTORY).Sync();
}

void MakeFolder(const std::string& folder) {
  if (access(folder.c_str(), F_OK) == 0) {
    return;
  }
  MakeFolder(ParentOf(folder));
  if (mkdir(folder.c_str(), 0777) != 0 && errno != EEXIST) {
    Fail("create", folder);
  }
  SyncFolder(ParentOf(folder));
}

std::string WithFolderMade(const std::string& path) {
  MakeFolder(ParentOf(path));
  return path;
}

class LocalReadableFile final : public ReadableFile {
 public:
  explicit LocalReadableFile(const std::string& path) : file_(path, O_RDONLY) {
    struct statx status{};
    if (!Inspect(file_.number(), "", AT_EMPTY_PATH, status)) {
      Fail("open", path);
    }
    info_ = InfoOf(status);
  }

  const FileInfo& info() const override { return info_; }

  void Read(int64_t offset, char* buffer, size_t size) const override {
    while (size > 0) {
      const ssize_t got = pread(file_.number(), buffer, size, offset);
      if (got == 0) {
        throw StorageError("cannot read {}: it ends early, at byte {}", file_.path(), offset);
      }
      if (got < 0 && errno != EINTR) {
        Fail("read", file_.path());
      }
      const ssize_t step = std::max<ssize_t>(got, 0);
      buffer += step;
      offset += step;
      size -= step;
    }
  }

 private:
  // The disk is asked for all that is not cached before any of it is waited for.
  void ReadRuns(std::span<const ByteRange> runs, char* buffer) const override {
    std::vector<std::pair<ByteRange, char*>> missing;
    for (const ByteRange& run : runs) {
      const iovec place{buffer, static_cast<size_t>(run.size)};
      if (preadv2(file_.number(), &place, 1, run.offset, RWF_NOWAIT) != run.size) {
        missing.emplace_back(run, buffer);
      }
      buffer += run.size;
    }
    for (const auto& [run, place] : missing) {
      Read(run.offset, place, run.size);
    }
  }

  Descriptor file_;
  FileInfo info_;
};

class LocalWritableFile final : public WritableFile {
 public:
  explicit LocalWritableFile(const std::string& path)
      : file_(WithFolderMade(path), O_WRONLY | O_CREAT | O_EXCL) {}

  void Append(std::string_view bytes) override {
    constexpr int64_t kWriteBackBytes = 4 << 20;
    file_.Write(bytes);
    unsynced_bytes_ += static_cast<int64_t>(bytes.size());
    if (unsynced_bytes_ >= kWriteBackBytes) {
      // Lets the disk work while the rest is computed, so that Finish waits for little.
      sync_file_range(file_.number(), 0, 0, SYNC_FILE_RANGE_WRITE);
      unsynced_bytes_ = 0;
    }
  }

  void Finish() override {
    file_.Sync();
    SyncFolder(ParentOf(file_.path()));
  }

 private:
  Descriptor file_;
  int64_t unsynced_bytes_ = 0;
};

// A hidden file beside `target`, removed on destruction.
class StagedFile {
 public:
  explicit StagedFile(const std::string& target)
      : file_(JoinPath(ParentOf(WithFolderMade(target)), fmt::format(".{}.tmp", NewId())),
              O_WRONLY | O_CREAT | O_EXCL) {}
  StagedFile(const StagedFile&) = delete;
  StagedFile& operator=(const StagedFile&) = delete;
  ~StagedFile() { unlink(file_.path().c_str()); }

  const Descriptor* operator->() const { return &file_; }

 private:
  Descriptor file_;
};

struct LocalLock final : Lock {
  explicit LocalLock(const std::string& path) : file(WithFolderMade(path), O_RDWR | O_CREAT) {}
  Descriptor file;
};

// Calls `visit` for each entry of `folder` but "." and "..".
void ForEachEntry(const std::string& folder,
                  const std::function<void(int folder_descriptor, const dirent&)>& visit) {
  const std::unique_ptr<DIR, int (*)(DIR*)> entries(opendir(folder.c_str()), closedir);
  if (!entries) {
    if (IsAbsent(errno)) {
      return;
    }
    Fail("list", folder);
  }
  while (true) {
    errno = 0;
    const dirent* entry = readdir(entries.get());
    if (entry == nullptr) {
      if (errno != 0 && !IsAbsent(errno)) {
        Fail("list", folder);
      }
      return;
    }
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") {
      visit(dirfd(entries.get()), *entry);
    }
  }
}

// Never follows a symbolic link back to a folder that is being walked.
class TreeWalk {
 public:
  TreeWalk(const std::string& root, const Walker& walker) : root_(root), walker_(walker) {}

  void Enter() {
    const std::string folder = JoinPath(root_, path_);
    struct stat status{};
    if (stat(folder.c_str(), &status) == 0 &&
        std::ranges::count(open_folders_, std::pair(status.st_dev, status.st_ino)) > 0) {
      return;
    }
    open_folders_.emplace_back(status.st_dev, status.st_ino);
    const size_t length = path_.size();
    ForEachEntry(folder, [&](int descriptor, const dirent& entry) {
      path_.append(length == 0 ? "" : "/").append(entry.d_name);
      Look(descriptor, entry);
      path_.resize(length);
    });
    open_folders_.pop_back();
  }

 private:
  void Look(int descriptor, const dirent& entry) {
    const bool type_known = entry.d_type == DT_DIR || entry.d_type == DT_REG;
    if (type_known && !walker_.wants(path_, entry.d_type == DT_DIR)) {
      return;
    }
    struct statx status{};
    if (!Inspect(descriptor, entry.d_name, walker_.follows_links ? 0 : AT_SYMLINK_NOFOLLOW,
                 status)) {
      if (IsAbsent(errno) || errno == ELOOP) {
        return;
      }
      Fail("inspect", JoinPath(root_, path_));
    }
    if (!type_known && !walker_.wants(path_, S_ISDIR(status.stx_mode))) {
      return;
    }
    if (S_ISDIR(status.stx_mode)) {
      Enter();
    } else if (S_ISREG(status.stx_mode)) {
      walker_.visit(path_, InfoOf(status));
    }
  }

  const std::string& root_;
  const Walker& walker_;
  std::string path_;
  std::vector<std::pair<dev_t, ino_t>> open_folders_;
};

class LocalStorage final : public Storage {
 public:
  std::optional<FileInfo> Stat(const std::string& path) override {
    struct statx status{};
    if (Inspect(AT_FDCWD, path.c_str(), 0, status)) {
      return InfoOf(status);
    }
    if (IsAbsent(errno)) {
      return std::nullopt;
    }
    Fail("inspect", path);
  }

  std::unique_ptr<ReadableFile> Open(const std::string& path) override {
    return std::make_unique<LocalReadableFile>(path);
  }

  std::vector<std::string> List(const std::string& folder, std::string_view from) override {
    std::vector<std::string> names;
    ForEachEntry(folder, [&](int /*descriptor*/, const dirent& entry) {
      if (entry.d_name >= from) {
        names.emplace_back(entry.d_name);
      }
    });
    std::ranges::sort(names);
    return names;
  }

  void Walk(const std::string& folder, const Walker& walker) override {
    TreeWalk(folder, walker).Enter();
  }

  std::unique_ptr<WritableFile> Create(const std::string& path) override {
    return std::make_unique<LocalWritableFile>(path);
  }

  bool PutIfAbsent(const std::string& path, std::string_view bytes) override {
    const StagedFile staged(path);
    staged->Write(bytes);
    staged->Sync();
    return Link(staged->path(), path);
  }

  void Replace(const std::string& path, std::string_view bytes) override {
    const StagedFile staged(path);
    staged->Write(bytes);
    if (rename(staged->path().c_str(), path.c_str()) != 0) {
      Fail("write", path);
    }
  }

  // There is no link across disks, and none to another user's file.
  void Duplicate(const std::string& from, const std::string& to) override {
    Remove(WithFolderMade(to));
    if (utimensat(AT_FDCWD, from.c_str(), nullptr, 0) == 0 && link(from.c_str(), to.c_str()) == 0) {
      SyncFolder(ParentOf(to));
    } else {
      Storage::Duplicate(from, to);
    }
  }

  bool MoveIfAbsent(const std::string& from, const std::string& to) override {
    if (access(WithFolderMade(to).c_str(), F_OK) == 0) {
      return false;
    }
    int result = renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_NOREPLACE);
    // Not every file system has the flag. There, only the test above keeps a file from being
    // replaced.
    if (result != 0 && (errno == EINVAL || errno == ENOSYS)) {
      result = rename(from.c_str(), to.c_str());
    }
    if (result != 0) {
      if (errno == EEXIST) {
        return false;
      }
      if (errno != EXDEV) {
        Fail("move", from);
      }
      const StagedFile staged(to);
      std::error_code error;
      std::filesystem::copy_file(from, staged->path(),
                                 std::filesystem::copy_options::overwrite_existing, error);
      if (error) {
        Fail("copy", from, error.value());
      }
      staged->Sync();
      if (!Link(staged->path(), to)) {
        return false;
      }
      Remove(from);
    }
    return true;
  }

  void Remove(const std::string& path) override {
    const bool has_failed =
        unlink(path.c_str()) != 0 && (errno != EISDIR || rmdir(path.c_str()) != 0);
    if (has_failed && !IsAbsent(errno) && errno != ENOTEMPTY) {
      Fail("remove", path);
    }
  }

  void RemoveFolder(const std::string& folder) override {
    std::error_code error;
    std::filesystem::remove_all(folder, error);
    if (error && !IsAbsent(error.value())) {
      Fail("remove", folder, error.value());
    }
  }

  void Sync(const std::string& path) override { Descriptor(path, O_RDONLY).Sync(); }

  std::unique_ptr<Lock> TryLock(const std::string& path) override {
    auto lock = std::make_unique<LocalLock>(path);
    if (flock(lock->file.number(), LOCK_EX | LOCK_NB) == 0) {
      return lock;
    }
    if (errno == EWOULDBLOCK) {
      return nullptr;
    }
    Fail("lock", path);
  }

  bool IsLocked(const std::string& path) override {
    try {
      return flock(Descriptor(path, O_RDONLY).number(), LOCK_SH | LOCK_NB) != 0;
    } catch (const NotFoundError&) {
      return false;
    }
  }

 private:
  // Unlike rename, link refuses to replace a file, on NFS too.
  static bool Link(const std::string& from, const std::string& to) {
    if (link(from.c_str(), to.c_str()) != 0) {
      if (errno == EEXIST) {
        return false;
      }
      Fail("create", to);
    }
    SyncFolder(ParentOf(to));
    return true;
  }
};

}  // namespace

std::unique_ptr<Storage> MakeLocalStorage() {
  return std::make_unique<LocalStorage>();
}

}  // namespace silt::storage
