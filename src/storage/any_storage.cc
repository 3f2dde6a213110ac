// Hands each call to the storage that its path belongs to.

#include "storage/path.h"
#include "storage/storage.h"

namespace silt::storage {
namespace {

class AnyStorage final : public Storage {
 public:
  std::optional<FileInfo> Stat(const std::string& path) override { return At(path).Stat(path); }
  std::unique_ptr<ReadableFile> Open(const std::string& path) override {
    return At(path).Open(path);
  }
  std::vector<std::string> List(const std::string& folder, std::string_view from) override {
    return At(folder).List(folder, from);
  }
  void Walk(const std::string& folder, const Walker& walker) override {
    At(folder).Walk(folder, walker);
  }
  std::unique_ptr<WritableFile> Create(const std::string& path) override {
    return At(path).Create(path);
  }
  bool PutIfAbsent(const std::string& path, std::string_view bytes) override {
    return At(path).PutIfAbsent(path, bytes);
  }
  void Replace(const std::string& path, std::string_view bytes) override {
    At(path).Replace(path, bytes);
  }
  bool MoveIfAbsent(const std::string& from, const std::string& to) override {
    return &At(from) == &At(to) ? At(from).MoveIfAbsent(from, to) : MoveByCopying(from, to);
  }
  void Duplicate(const std::string& from, const std::string& to) override {
    &At(from) == &At(to) ? At(from).Duplicate(from, to) : Storage::Duplicate(from, to);
  }
  void Remove(const std::string& path) override { At(path).Remove(path); }
  bool RemoveIfUnchanged(const std::string& path, const FileInfo& seen) override {
    return At(path).RemoveIfUnchanged(path, seen);
  }
  void RemoveFolder(const std::string& folder) override { At(folder).RemoveFolder(folder); }
  void Sync(const std::string& path) override { At(path).Sync(path); }
  std::unique_ptr<Lock> TryLock(const std::string& path) override { return At(path).TryLock(path); }
  bool IsLocked(const std::string& path) override { return At(path).IsLocked(path); }

 private:
  Storage& At(const std::string& path) { return IsUrl(path) ? *objects_ : *local_; }

  std::unique_ptr<Storage> local_ = MakeLocalStorage();
  std::unique_ptr<Storage> objects_ = MakeObjectStorage();
};

}  // namespace

std::unique_ptr<Storage> MakeStorage() {
  return std::make_unique<AnyStorage>();
}

}  // namespace silt::storage
