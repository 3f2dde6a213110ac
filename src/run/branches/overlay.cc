#include "run/branches/overlay.h"

#include "storage/path.h"
#include "table/quarantine.h"

namespace silt::run {
namespace {

class BranchStorage final : public storage::Storage {
 public:
  BranchStorage(std::shared_ptr<storage::Storage> storage, const Branch& branch)
      : real_(std::move(storage)), branch_(branch) {}

  std::optional<storage::FileInfo> Stat(const std::string& path) override {
    const auto info = real_->Stat(path);
    const auto original = info ? std::nullopt : branch_.InWarehouse(path);
    return original ? real_->Stat(*original) : info;
  }

  std::unique_ptr<storage::ReadableFile> Open(const std::string& path) override {
    try {
      return real_->Open(path);
    } catch (const storage::NotFoundError&) {
      if (const auto original = branch_.InWarehouse(path)) {
        return real_->Open(*original);
      }
      throw;
    }
  }

  // A branch builds no indexes, and uses the warehouse's for the files that it shares with that.
  std::vector<std::string> List(const std::string& folder, std::string_view from) override {
    const bool holds_indexes = folder.ends_with("/_silt/indexes");
    return real_->List(holds_indexes ? branch_.InWarehouse(folder).value_or(folder) : folder, from);
  }

  void Walk(const std::string& folder, const storage::Walker& walker) override {
    real_->Walk(folder, walker);
  }
  bool IsLocked(const std::string& path) override { return real_->IsLocked(path); }
  void Sync(const std::string& path) override { real_->Sync(path); }

  std::unique_ptr<storage::WritableFile> Create(const std::string& path) override {
    return real_->Create(Writable(path));
  }
  bool PutIfAbsent(const std::string& path, std::string_view bytes) override {
    return real_->PutIfAbsent(Writable(path), bytes);
  }
  void Replace(const std::string& path, std::string_view bytes) override {
    real_->Replace(Writable(path), bytes);
  }
  bool MoveIfAbsent(const std::string& from, const std::string& to) override {
    return real_->MoveIfAbsent(Writable(from), Writable(to));
  }
  void Remove(const std::string& path) override { real_->Remove(Writable(path)); }
  void RemoveFolder(const std::string& folder) override { real_->RemoveFolder(Writable(folder)); }
  std::unique_ptr<storage::Lock> TryLock(const std::string& path) override {
    return real_->TryLock(Writable(path));
  }

 private:
  std::string Writable(const std::string& path) const {
    const auto lies_in = [&](const std::string& folder) {
      return storage::Relative(folder, path) != path;
    };
    if (lies_in(branch_.warehouse()) && !lies_in(branch_.folder())) {
      throw Error(
          "the branch {} only reads the warehouse, and this would write to {}. Leave out --branch "
          "if you mean that.",
          branch_.name(), path);
    }
    return path;
  }

  std::shared_ptr<storage::Storage> real_;
  const Branch& branch_;
};

class BranchCatalog final : public lake::Catalog {
 public:
  BranchCatalog(std::unique_ptr<lake::Catalog> catalog, const Branch& branch)
      : real_(std::move(catalog)), branch_(branch) {}

  lake::TablePtr Load(const lake::TableName& name) override {
    const lake::TablePtr table = real_->Load(name);
    return branch_.Hides(name) ? LoadAt(branch_.InBranch(table->root())) : table;
  }

  lake::TablePtr LoadAt(const std::string& root) override {
    const lake::TablePtr table = real_->LoadAt(root);
    return branch_.InWarehouse(root) ? Branch::WithOwnLog(*table) : table;
  }

  std::vector<lake::TableName> List() override {
    std::vector<lake::TableName> names = real_->List();
    std::erase_if(names, std::bind_front(&Branch::Hides, &branch_));
    for (const BranchMember& member : std::views::values(branch_.members)) {
      for (const lake::TableName& name : {member.name, table::QuarantineName(member.name)}) {
        if (member.is_cloned && Load(name)->LatestVersion()) {
          names.push_back(name);
        }
      }
    }
    return names;
  }

  void Drop(const lake::TableName& name) override { Load(name)->Drop(); }

 private:
  std::unique_ptr<lake::Catalog> real_;
  const Branch& branch_;
};

}  // namespace

std::shared_ptr<storage::Storage> MakeBranchStorage(std::shared_ptr<storage::Storage> storage,
                                                    const Branch& branch) {
  return std::make_shared<BranchStorage>(std::move(storage), branch);
}

std::unique_ptr<lake::Catalog> MakeBranchCatalog(std::unique_ptr<lake::Catalog> catalog,
                                                 const Branch& branch) {
  return std::make_unique<BranchCatalog>(std::move(catalog), branch);
}

}  // namespace silt::run
