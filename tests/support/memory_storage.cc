#include "support/memory_storage.h"

#include <map>
#include <mutex>
#include <set>

#include "base/clock.h"

namespace silt::testing {
namespace {

using storage::FileInfo;

struct MemoryFile final : storage::ReadableFile {
  const FileInfo& info() const override { return file_info; }
  void Read(int64_t offset, char* buffer, size_t size) const override {
    if (bytes->copy(buffer, size, offset) != size) {
      throw storage::StorageError("a read goes past the end of a file");
    }
  }

  std::shared_ptr<const std::string> bytes;
  FileInfo file_info;
};

class MemoryWriter final : public storage::WritableFile {
 public:
  MemoryWriter(storage::Storage& storage, std::string path)
      : storage_(storage), path_(std::move(path)) {}

  void Append(std::string_view bytes) override { bytes_ += bytes; }
  void Finish() override { storage_.Replace(path_, bytes_); }

 private:
  storage::Storage& storage_;
  std::string path_;
  std::string bytes_;
};

struct MemoryLock final : storage::Lock {
  std::shared_ptr<int> token = std::make_shared<int>();
};

class MemoryStorage final : public storage::Storage {
 public:
  std::optional<FileInfo> Stat(const std::string& path) override {
    const std::scoped_lock lock(mutex_);
    if (files_.contains(path)) {
      return files_.at(path).file_info;
    }
    return Below(path).empty() ? std::nullopt : std::optional(FileInfo{.is_folder = true});
  }

  std::unique_ptr<storage::ReadableFile> Open(const std::string& path) override {
    const std::scoped_lock lock(mutex_);
    if (!files_.contains(path)) {
      throw storage::NotFoundError("{} does not exist", path);
    }
    return std::make_unique<MemoryFile>(files_.at(path));
  }

  std::vector<std::string> List(const std::string& folder, std::string_view from) override {
    std::set<std::string, std::less<>> names;
    for (const auto& [path, info] : Below(folder)) {
      names.insert(path.substr(0, path.find('/')));
    }
    return {names.lower_bound(from), names.end()};
  }

  void Walk(const std::string& folder, const storage::Walker& walker) override {
    for (const auto& [path, info] : Below(folder)) {
      bool is_wanted = true;
      for (size_t end = path.find('/'); is_wanted && end != std::string::npos;
           end = path.find('/', end + 1)) {
        is_wanted = walker.wants(path.substr(0, end), true);
      }
      if (is_wanted && walker.wants(path, false)) {
        walker.visit(path, info);
      }
    }
  }

  std::unique_ptr<storage::WritableFile> Create(const std::string& path) override {
    return std::make_unique<MemoryWriter>(*this, path);
  }

  bool PutIfAbsent(const std::string& path, std::string_view bytes) override {
    const std::scoped_lock lock(mutex_);
    if (files_.contains(path)) {
      return false;
    }
    Replace(path, bytes);
    return true;
  }

  void Replace(const std::string& path, std::string_view bytes) override {
    const std::scoped_lock lock(mutex_);
    files_[path].bytes = std::make_shared<std::string>(bytes);
    files_[path].file_info = {.size_bytes = static_cast<int64_t>(bytes.size()),
                              .modified_ns = NowMicros() * 1000,
                              .stamp = ++writes_};
  }

  bool MoveIfAbsent(const std::string& from, const std::string& to) override {
    return MoveByCopying(from, to);
  }

  void Remove(const std::string& path) override {
    const std::scoped_lock lock(mutex_);
    files_.erase(path);
  }

  void RemoveFolder(const std::string& folder) override {
    const std::scoped_lock lock(mutex_);
    std::erase_if(files_, [&](const auto& file) { return file.first.starts_with(folder + "/"); });
  }

  void Sync(const std::string& /*path*/) override {}

  std::unique_ptr<storage::Lock> TryLock(const std::string& path) override {
    const std::scoped_lock lock(mutex_);
    if (IsLocked(path)) {
      return nullptr;
    }
    auto held = std::make_unique<MemoryLock>();
    locks_[path] = held->token;
    return held;
  }

  bool IsLocked(const std::string& path) override {
    const std::scoped_lock lock(mutex_);
    return !locks_[path].expired();
  }

 private:
  // By their paths relative to the folder.
  std::map<std::string, FileInfo> Below(const std::string& folder) {
    const std::scoped_lock lock(mutex_);
    const std::string prefix = folder.ends_with('/') ? folder : folder + "/";
    std::map<std::string, FileInfo> found;
    for (auto file = files_.lower_bound(prefix);
         file != files_.end() && file->first.starts_with(prefix); ++file) {
      found[file->first.substr(prefix.size())] = file->second.file_info;
    }
    return found;
  }

  std::recursive_mutex mutex_;
  std::map<std::string, MemoryFile> files_;
  std::map<std::string, std::weak_ptr<int>> locks_;
  uint64_t writes_ = 0;
};

}  // namespace

std::shared_ptr<storage::Storage> MakeMemoryStorage() {
  return std::make_shared<MemoryStorage>();
}

}  // namespace silt::testing
