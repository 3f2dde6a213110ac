#pragma once

#include <atomic>
#include <functional>
#include <memory>

#include "storage/storage.h"

namespace silt::testing {

// Local storage whose writes fail as a test directs.
class FaultyStorage final : public storage::Storage {
 public:
  enum class Fault : uint8_t {
    kNone,
    kRefused,    // The write fails without effect.
    kReplyLost,  // The write takes effect, and then fails.
    kCrash,      // This and all later writes fail without effect.
  };

  // Is asked before each write, with its path.
  std::function<Fault(const std::string& path)> plan;

  void Recover() {
    plan = nullptr;
    has_crashed_ = false;
  }

  std::optional<storage::FileInfo> Stat(const std::string& path) override {
    return real_->Stat(path);
  }
  std::unique_ptr<storage::ReadableFile> Open(const std::string& path) override {
    return real_->Open(path);
  }
  std::vector<std::string> List(const std::string& folder, std::string_view from) override {
    return real_->List(folder, from);
  }
  void Walk(const std::string& folder, const storage::Walker& walker) override {
    real_->Walk(folder, walker);
  }
  void Sync(const std::string& path) override { real_->Sync(path); }
  std::unique_ptr<storage::Lock> TryLock(const std::string& path) override {
    return real_->TryLock(path);
  }
  bool IsLocked(const std::string& path) override { return real_->IsLocked(path); }

  std::unique_ptr<storage::WritableFile> Create(const std::string& path) override {
    std::unique_ptr<storage::WritableFile> file;
    Write(path, [&] { file = real_->Create(path); });
    return file;
  }
  bool PutIfAbsent(const std::string& path, std::string_view bytes) override {
    bool created = false;
    Write(path, [&] { created = real_->PutIfAbsent(path, bytes); });
    return created;
  }
  void Replace(const std::string& path, std::string_view bytes) override {
    Write(path, [&] { real_->Replace(path, bytes); });
  }
  bool MoveIfAbsent(const std::string& from, const std::string& to) override {
    bool moved = false;
    Write(to, [&] { moved = real_->MoveIfAbsent(from, to); });
    return moved;
  }
  void RemoveFolder(const std::string& folder) override {
    Write(folder, [&] { real_->RemoveFolder(folder); });
  }
  void Remove(const std::string& path) override {
    Write(path, [&] { real_->Remove(path); });
  }

 private:
  void Write(const std::string& path, const std::function<void()>& write) {
    const Fault fault = has_crashed_ ? Fault::kCrash : (plan ? plan(path) : Fault::kNone);
    has_crashed_ = fault == Fault::kCrash;
    if (fault == Fault::kNone || fault == Fault::kReplyLost) {
      write();
    }
    if (fault != Fault::kNone) {
      throw storage::StorageError("injected fault at {}", path);
    }
  }

  std::unique_ptr<storage::Storage> real_ = storage::MakeLocalStorage();
  std::atomic<bool> has_crashed_ = false;
};

}  // namespace silt::testing
