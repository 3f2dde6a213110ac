#include "lake/folder_catalog.h"

#include <algorithm>
#include <mutex>
#include <set>

#include "base/strings.h"
#include "storage/path.h"

namespace silt::lake {
namespace {

class FolderCatalog final : public Catalog {
 public:
  FolderCatalog(storage::Storage& storage, std::string root, std::unique_ptr<Format> format)
      : storage_(storage), root_(std::move(root)), format_(std::move(format)) {}

  TablePtr Load(const TableName& name) override {
    const std::string folder = FindFolder(name);
    const std::scoped_lock lock(mutex_);
    TablePtr& table = tables_[folder];
    if (!table) {
      table = format_->Open(folder);
    }
    return table;
  }

  TablePtr LoadAt(const std::string& root) override { return format_->Open(root); }

  std::vector<TableName> List() override {
    std::vector<TableName> names;
    TableName prefix;
    Collect(prefix, names);
    return names;
  }

  void Drop(const TableName& name) override { Load(name)->Drop(); }

 private:
  bool Exists(const std::string& folder) {
    if (const std::scoped_lock lock(mutex_); seen_in_bucket_.contains(folder)) {
      return true;
    }
    const bool exists = storage_.Stat(folder).has_value();
    if (exists && storage::IsUrl(folder)) {
      const std::scoped_lock lock(mutex_);
      seen_in_bucket_.insert(folder);
    }
    return exists;
  }

  std::string FindFolder(const TableName& name) {
    std::string folder = storage::JoinPath(root_, Join(name, "/"));
    if (Exists(folder)) {
      return folder;
    }
    folder = root_;
    for (const std::string& part : name) {
      const auto present = storage_.List(folder, "");
      auto found = std::ranges::find(present, part);
      if (found == present.end()) {
        found = std::ranges::find(present, Lower(part), Lower);
      }
      folder = storage::JoinPath(folder, found == present.end() ? part : *found);
    }
    return folder;
  }

  void Collect(TableName& prefix, std::vector<TableName>& names) {
    std::vector<std::string> entries;
    try {
      entries = storage_.List(storage::JoinPath(root_, Join(prefix, "/")), "");
    } catch (const storage::StorageError&) {
      // A folder that we may not list, such as lost+found, holds no table that we could read.
      if (prefix.empty()) {
        throw;
      }
    }
    if (!prefix.empty() && format_->Recognizes(entries) && Load(prefix)->LatestVersion()) {
      names.push_back(prefix);
      return;
    }
    for (const std::string& entry : entries) {
      if (prefix.size() < kMostNameParts && IsFolderName(entry)) {
        prefix.push_back(entry);
        Collect(prefix, names);
        prefix.pop_back();
      }
    }
  }

  storage::Storage& storage_;
  std::string root_;
  std::unique_ptr<Format> format_;
  std::mutex mutex_;
  // By folder. A table object remembers how long its log is, which makes later listings cheaper.
  std::map<std::string, TablePtr> tables_;
  std::set<std::string> seen_in_bucket_;  // Asking for a folder there costs a request.
};

}  // namespace

bool IsFolderName(std::string_view part) {
  return !part.empty() && !part.starts_with('_') &&
         part.find_first_of(std::string_view("./\\\0", 4)) == std::string_view::npos;
}

std::unique_ptr<Catalog> MakeFolderCatalog(storage::Storage& storage, std::string root,
                                           std::unique_ptr<Format> format) {
  return std::make_unique<FolderCatalog>(storage, std::move(root), std::move(format));
}

}  // namespace silt::lake
