#include "table/garbage.h"

#include <algorithm>
#include <atomic>

#include "base/parallel.h"
#include "engine/index/locate.h"
#include "iceberg/format.h"
#include "lake/properties.h"
#include "storage/path.h"
#include "table/clone.h"
#include "table/publication.h"
#include "table/rebuild.h"

namespace silt::table {
namespace {

bool IsHidden(std::string_view path, bool is_folder) {
  const std::string_view name = storage::NameOf(path);
  const bool is_partition = is_folder && name.find('=') != std::string_view::npos;
  return !is_partition &&
         (name.starts_with('.') || (name.starts_with('_') && name != "_change_data"));
}

}  // namespace

std::vector<std::string> LocationsOf(const lake::Table& table, const schema::DataFile& file) {
  std::vector<std::string> locations = {table.Locate(file)};
  if (auto vector = table.LocateDeletedRows(file)) {
    locations.push_back(*std::move(vector));
  }
  return locations;
}

FileReferences::FileReferences(const engine::Warehouse& warehouse, const lake::Snapshot& snapshot)
    : table_(snapshot.table()) {
  const auto need = [&](const schema::DataFile& file) { Add(file, true); };
  std::ranges::for_each(snapshot.files(), need);
  std::ranges::for_each(FilesOfRebuilds(table_), need);
  std::ranges::for_each(FilesOfShallowClones(warehouse, snapshot), need);
}

void FileReferences::Add(const schema::DataFile& file, bool is_needed) {
  for (const std::string& location : LocationsOf(*table_, file)) {
    const std::string name(storage::NameOf(location));
    (location.starts_with(table_->root() + "/") ? inside_[name][location] : outside_[name]) |=
        is_needed;
  }
}

void FileReferences::Add(const lake::Commit& commit, bool is_needed) {
  for (const auto* files : {&commit.adds, &commit.removes, &commit.change_files}) {
    for (const schema::DataFile& file : *files) {
      Add(file, is_needed);
    }
  }
}

// Some writers give a file in each partition the same name.
bool FileReferences::IsLinkedTo(const std::string& name, const std::string& location) const {
  const auto inode_of = [&](const std::string& path) {
    return table_->storage().Stat(path).value_or(storage::FileInfo()).inode;
  };
  const auto [known, is_new] = inodes_.try_emplace(name);
  if (is_new && !storage::IsUrl(location)) {
    for (const auto& [other, is_needed] : inside_.at(name)) {
      if (is_needed) {
        known->second.insert(inode_of(other));
      }
    }
  }
  return !known->second.empty() && known->second.contains(inode_of(location));
}

std::optional<bool> FileReferences::IsNeeded(std::string_view path) const {
  const std::string name(storage::NameOf(path));
  const std::string location = path.starts_with(table_->root() + "/")
                                   ? std::string(path)
                                   : storage::JoinPath(table_->root(), path);
  const auto outside = outside_.find(name);
  std::optional<bool> is_needed =
      outside == outside_.end() ? std::nullopt : std::optional(outside->second);
  if (const auto inside = inside_.find(name); inside != inside_.end() && is_needed != true) {
    if (const auto exact = inside->second.find(location); exact != inside->second.end()) {
      is_needed = exact->second;
    }
    if (is_needed != true && IsLinkedTo(name, location)) {
      return true;
    }
  }
  return is_needed;
}

std::vector<std::string> WalkDataFiles(
    const engine::Warehouse& warehouse, const lake::Snapshot& latest,
    const std::function<void(std::string_view path, const storage::FileInfo& info)>& visit) {
  const lake::Table& table = *latest.table();
  std::vector<std::string> folders;
  const auto wants = [&](std::string_view path, bool is_folder) {
    const std::string location = storage::JoinPath(table.root(), path);
    const auto is_other_table = [&] {
      return table.storage().Stat(warehouse.TableAt(location)->log_folder()).has_value();
    };
    if (path == lake::kIcebergFolder && lake::IcebergVersion(latest.metadata())) {
      return false;
    }
    const bool is_wanted = path.starts_with(kStagingPrefix) ||
                           (!IsHidden(path, is_folder) && !(is_folder && is_other_table()));
    if (is_wanted && is_folder) {
      folders.push_back(location);
    }
    return is_wanted;
  };
  table.storage().Walk(table.root(), {.wants = wants, .visit = visit, .follows_links = false});
  std::ranges::sort(folders, std::greater());
  return folders;
}

std::vector<std::string> WithDerivedFiles(engine::Session& session, const lake::SnapshotPtr& latest,
                                          std::vector<std::string> paths, bool is_dry_run) {
  std::set<std::string, std::less<>> names;
  for (const std::string& path : paths) {
    names.emplace(storage::NameOf(path));
  }
  // The indexes go first, so that a crash leaves none that has outlived its files.
  std::vector<std::string> all = engine::IndexesOfFiles(session, *latest->table(), names);
  std::ranges::sort(paths);
  all.insert(all.end(), paths.begin(), paths.end());
  std::ranges::move(ExpirePublished(session, latest, paths, is_dry_run), std::back_inserter(all));
  return all;
}

FileTally Measure(storage::Storage& storage, const std::vector<std::string>& paths) {
  std::atomic<int64_t> bytes = 0;
  ForEachAtOnce(paths.size(), [&](size_t i) {
    bytes += storage.Stat(paths[i]).value_or(storage::FileInfo()).size_bytes;
  });
  return {std::ssize(paths), bytes};
}

void DeleteFiles(storage::Storage& storage, const std::vector<std::string>& paths) {
  ForEachAtOnce(paths.size(), [&](size_t i) { storage.Remove(paths[i]); });
}

}  // namespace silt::table
