#include "engine/warehouse.h"

#include <algorithm>

#include "base/strings.h"
#include "storage/path.h"

namespace silt::engine {
namespace {

constexpr size_t kMostNameParts = 3;

bool IsFolderName(std::string_view part) {
  return !part.empty() && !part.starts_with('_') &&
         part.find_first_of(std::string_view("./\\\0", 4)) == std::string_view::npos;
}

std::string KeyOf(const TableName& name) {
  return Lower(Join(name, "."));
}

}  // namespace

bool IsPathName(const TableName& name) {
  return name.size() == 2 && EqualsIgnoreCase(name[0], "delta");
}

std::string DisplayName(const TableName& name) {
  return IsPathName(name) ? fmt::format("delta.`{}`", name[1]) : Join(name, ".");
}

std::optional<std::string> NameFault(const TableName& name) {
  if (name.size() > kMostNameParts) {
    return "a name has at most three parts";
  }
  if (!std::ranges::all_of(name, IsFolderName)) {
    return "each part of a name is a folder, so it cannot start with _ or hold . / or \\";
  }
  if (name.size() > 1 &&
      ContainsIgnoreCase({"silt", "delta", "information_schema", "pg_catalog"}, name[0])) {
    return fmt::format("the schema {} is reserved", name[0]);
  }
  return std::nullopt;
}

Warehouse::Warehouse(storage::Storage& storage, delta::CheckpointCodec& codec, std::string root,
                     std::string base_folder)
    : storage_(storage),
      codec_(codec),
      root_(std::move(root)),
      base_folder_(std::move(base_folder)) {}

std::string Warehouse::FindFolder(const TableName& name) const {
  std::string folder = storage::JoinPath(root_, Join(name, "/"));
  if (folders_seen_.contains(folder)) {
    return folder;
  }
  if (storage_.Stat(folder)) {
    if (storage::IsUrl(folder)) {
      folders_seen_.insert(folder);
    }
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

delta::Log Warehouse::LogOf(const TableName& name) const {
  if (IsPathName(name)) {
    return {storage_, codec_, storage::Resolve(base_folder_, name[1])};
  }
  if (const auto fault = NameFault(name)) {
    throw Error("{} cannot name a table: {}", DisplayName(name), *fault);
  }
  const std::scoped_lock lock(reads_mutex_);
  const std::string folder = FindFolder(name);
  delta::Log::ListedVersion& listed = listed_[folder];
  if (!listed) {
    listed = std::make_shared<std::atomic<int64_t>>(0);
  }
  return {storage_, codec_, folder, listed};
}

std::vector<TableName> Spellings(const TableName& name) {
  const bool is_in_main =
      name.size() == 1 || (name.size() == 2 && EqualsIgnoreCase(name[0], "main"));
  return is_in_main ? std::vector<TableName>{{"main", name.back()}, {name.back()}}
                    : std::vector<TableName>{name};
}

TableName Warehouse::Resolve(const TableName& name) const {
  const std::vector<TableName> spellings = Spellings(name);
  for (const TableName& spelling : spellings) {
    if (spellings.size() > 1 && (HasView(spelling) || HasTable(spelling))) {
      return spelling;
    }
  }
  return name;
}

bool Warehouse::HasTable(const TableName& name) const {
  return (IsPathName(name) || !NameFault(name)) && LogOf(name).ListTail().LatestVersion();
}

std::vector<TableName> Warehouse::ListTables() const {
  std::vector<TableName> tables;
  TableName prefix;
  CollectTables(prefix, tables);
  return tables;
}

void Warehouse::CollectTables(TableName& prefix, std::vector<TableName>& tables) const {
  std::vector<std::string> names;
  try {
    names = storage_.List(storage::JoinPath(root_, Join(prefix, "/")), "");
  } catch (const storage::StorageError&) {
    // A folder that we may not list, such as lost+found, holds no table that we could read.
    if (prefix.empty()) {
      throw;
    }
  }
  if (!prefix.empty() && std::ranges::count(names, delta::kLogFolder) > 0 && HasTable(prefix)) {
    tables.push_back(prefix);
    return;
  }
  for (const std::string& name : names) {
    if (prefix.size() < kMostNameParts && IsFolderName(name)) {
      prefix.push_back(name);
      CollectTables(prefix, tables);
      prefix.pop_back();
    }
  }
}

delta::SnapshotPtr Warehouse::Pinned(const delta::Log& log) {
  Cached& cached = snapshots_[log.root()];
  if (!cached.pinned) {
    const delta::SnapshotPtr& known = cached.snapshot;
    const bool is_current = known && log.ListTail().LatestVersion() == known->version() &&
                            log.CommitDigest(known->version()) == known->commit_digest();
    cached = {.snapshot = is_current ? known : log.Latest(), .pinned = true};
  }
  return cached.snapshot;
}

delta::SnapshotPtr Warehouse::Require(const TableName& name) {
  if (HasView(name)) {
    throw Error("{} is a view, and this needs a stored table", DisplayName(name));
  }
  auto snapshot = Pinned(LogOf(name));
  if (!snapshot) {
    FailMissing(name);
  }
  return snapshot;
}

void Warehouse::FailMissing(const TableName& name) const {
  if (IsPathName(name)) {
    throw MissingTableError(name,
                            fmt::format("{} is no Delta table: there is no commit in its {} folder",
                                        LogOf(name).root(), delta::kLogFolder));
  }
  if (ContainsIgnoreCase(expected_, DisplayName(name))) {
    throw MissingTableError(
        name, fmt::format("the table {0} does not exist yet. Build it with: silt run +{0}",
                          DisplayName(name)));
  }
  std::vector<std::string> known;
  std::ranges::transform(ListTables(), std::back_inserter(known), DisplayName);
  std::ranges::transform(ListViews(), std::back_inserter(known), DisplayName);
  throw MissingTableError(
      name, fmt::format("the table {} does not exist in {}. {}", DisplayName(name), root_,
                        Suggest(DisplayName(name), known)));
}

void Warehouse::Pin(delta::SnapshotPtr snapshot) {
  Cached& cached = snapshots_[snapshot->log().root()];
  const std::scoped_lock lock(reads_mutex_);
  reads_.erase(snapshot->log().root());
  cached = {.snapshot = std::move(snapshot), .pinned = true};
}

void Warehouse::Refresh() {
  for (auto& [root, cached] : snapshots_) {
    cached.pinned = false;
  }
  const std::scoped_lock lock(reads_mutex_);
  reads_.clear();
}

void Warehouse::RecordRead(const std::string& table_root, delta::ReadSet read) {
  const std::scoped_lock lock(reads_mutex_);
  reads_[table_root].push_back(std::move(read));
}

delta::ReadSet Warehouse::ReadsOf(const std::string& table_root) const {
  const std::scoped_lock lock(reads_mutex_);
  const auto found = reads_.find(table_root);
  if (found == reads_.end()) {
    return nullptr;
  }
  return [reads = found->second](const delta::FileAction& file) {
    return std::ranges::any_of(reads, [&](const delta::ReadSet& read) { return read(file); });
  };
}

void Warehouse::DefineView(const TableName& name, std::function<std::string()> query) {
  views_[KeyOf(name)] = {name, std::move(query)};
}

std::shared_ptr<void> Warehouse::Shadow(const TableName& name, std::string query) {
  const auto hidden = views_.find(KeyOf(name));
  std::optional<View> before =
      hidden == views_.end() ? std::nullopt : std::optional(hidden->second);
  DefineView(name, [query = std::move(query)] { return query; });
  return {nullptr, [this, key = KeyOf(name), before = std::move(before)](void* /*nothing*/) {
            views_.erase(key);
            if (before) {
              views_.emplace(key, *before);
            }
          }};
}

std::optional<std::string> Warehouse::ViewQuery(const TableName& name) const {
  const auto found = views_.find(KeyOf(name));
  return found == views_.end() ? std::nullopt : std::optional(found->second.query());
}

bool Warehouse::HasView(const TableName& name) const {
  return views_.contains(KeyOf(name));
}

std::vector<TableName> Warehouse::ListViews() const {
  std::vector<TableName> names;
  names.reserve(views_.size());
  for (const auto& [key, view] : views_) {
    names.push_back(view.name);
  }
  return names;
}

std::optional<int64_t> Warehouse::OldestVersionInUse(const delta::Log& log) const {
  return reader_lookup_ ? reader_lookup_(log) : std::nullopt;
}

}  // namespace silt::engine
