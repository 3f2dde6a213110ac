#include "table/first_build.h"

#include <fnmatch.h>

#include <algorithm>

#include "base/strings.h"
#include "lake/folder_catalog.h"
#include "storage/path.h"
#include "table/garbage.h"
#include "table/rebuild.h"

namespace silt::table {
namespace {

// That of part-<uuid>.parquet. Spark's names are longer.
constexpr size_t kDataFileNameLength = 49;

// With no log, only names tell silt's files from those of a user or of a table further down.
bool IsOwn(std::string_view path, bool is_folder) {
  const auto matches = [&](const char* pattern, std::string_view text) {
    return fnmatch(pattern, std::string(text).c_str(), 0) == 0;
  };
  const std::string_view name = storage::NameOf(path);
  if (path.starts_with(kStagingPrefix) || matches("_silt/*/*", path)) {
    return true;
  }
  if (is_folder) {
    return matches("_silt*", path) || path == "_change_data" || path == "_delta_log" ||
           matches("*=*", name);
  }
  // A commit that was being written holds the statistics of its files.
  return (matches("part-*.parquet", name) && name.size() == kDataFileNameLength) ||
         matches("deletion_vector_*.bin", name) || matches("_delta_log/.*.tmp", path);
}

struct Leftovers {
  std::vector<std::string> files;
  std::vector<std::string> folders;  // Each after those inside it.
};

Leftovers FindLeftovers(const lake::Table& table) {
  Leftovers found;
  const auto wants = [&](std::string_view path, bool is_folder) {
    const bool is_own = IsOwn(path, is_folder);
    if (is_own && is_folder) {
      found.folders.push_back(storage::JoinPath(table.root(), path));
    }
    return is_own;
  };
  const auto visit = [&](std::string_view path, const storage::FileInfo& /*info*/) {
    found.files.push_back(storage::JoinPath(table.root(), path));
  };
  table.storage().Walk(table.root(), {.wants = wants, .visit = visit, .follows_links = false});
  std::ranges::sort(found.folders, std::greater());
  return found;
}

void CollectFirstBuilds(engine::Session& session, const engine::TableName& name,
                        std::vector<engine::TableName>& found) {
  const engine::Warehouse& warehouse = session.warehouse();
  const std::string folder = storage::JoinPath(warehouse.root(), Join(name, "/"));
  std::vector<std::string> entries;
  try {
    entries = session.storage().List(folder, "");
  } catch (const storage::StorageError&) {
    return;  // As for the catalog, a folder that we may not list is none of ours.
  }
  const auto is_own = [](const std::string& entry) {
    return IsOwn(entry, true) || IsOwn(entry, false);
  };
  if (!name.empty() && std::ranges::any_of(entries, is_own)) {
    const lake::TablePtr table = warehouse.TableAt(folder);
    if (table->LatestVersion()) {
      return;
    }
    if (HasUnfinishedFirstBuild(table)) {
      found.push_back(name);
    }
  }
  for (const std::string& entry : entries) {
    if (name.size() < lake::kMostNameParts && lake::IsFolderName(entry) && !is_own(entry)) {
      engine::TableName inner = name;
      inner.push_back(entry);
      CollectFirstBuilds(session, inner, found);
    }
  }
}

}  // namespace

bool HasUnfinishedFirstBuild(const lake::TablePtr& table) {
  return !table->LatestVersion() && !FindLeftovers(*table).files.empty();
}

void DiscardFirstBuild(engine::Session& session, const lake::TablePtr& table) {
  // The staged log goes first, so that a crash leaves no load that seems able to go on.
  for (const lake::TablePtr& staged : ListRebuilds(table)) {
    DiscardRebuild(session, *staged);
  }
  const Leftovers leftovers = FindLeftovers(*table);
  DeleteFiles(table->storage(), leftovers.files);
  // The name of a partition's folder tells its value. Only an empty one goes.
  if (!storage::IsUrl(table->root())) {
    for (const std::string& folder : leftovers.folders) {
      table->storage().Remove(folder);
    }
  }
}

std::vector<engine::TableName> ListUnfinishedFirstBuilds(engine::Session& session) {
  std::vector<engine::TableName> found;
  CollectFirstBuilds(session, {}, found);
  return found;
}

}  // namespace silt::table
