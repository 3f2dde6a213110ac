#include "engine/warehouse.h"

#include <algorithm>

#include "base/hash.h"
#include "base/strings.h"
#include "lake/cursor.h"
#include "lake/folder_catalog.h"
#include "storage/path.h"

namespace silt::engine {
namespace {

std::string KeyOf(const TableName& name) {
  return Lower(Join(name, "."));
}

}  // namespace

bool IsPathName(const TableName& name) {
  return name.size() == 2 &&
         (EqualsIgnoreCase(name[0], "delta") ||
          (EqualsIgnoreCase(name[0], "iceberg") && !lake::IsFolderName(name[1])));
}

std::string DisplayName(const TableName& name) {
  return IsPathName(name) ? fmt::format("{}.`{}`", Lower(name[0]), name[1]) : Join(name, ".");
}

std::string StoredName(const TableName& name) {
  return IsPathName(name) ? HashBytes(DisplayName(name)).Hex() : KeyOf(name);
}

std::optional<std::string> NameFault(const TableName& name) {
  if (name.size() > lake::kMostNameParts) {
    return "a name has at most three parts";
  }
  if (!std::ranges::all_of(name, lake::IsFolderName)) {
    return "each part of a name is a folder, so it cannot start with _ or hold . / or \\";
  }
  if (name.size() > 1 &&
      ContainsIgnoreCase({"silt", "delta", "information_schema", "pg_catalog"}, name[0])) {
    return fmt::format("the schema {} is reserved", name[0]);
  }
  return std::nullopt;
}

void SharedWarehouse::DefineView(const TableName& name, std::function<std::string()> query) {
  views[KeyOf(name)] = {name, std::move(query)};
}

lake::TablePtr Warehouse::TableNamed(const TableName& name) const {
  if (IsPathName(name) && EqualsIgnoreCase(name[0], "delta")) {
    return TableAt(storage::Resolve(base_folder(), name[1]));
  }
  if (const auto fault = IsPathName(name) ? std::nullopt : NameFault(name)) {
    throw Error("{} cannot name a table: {}", DisplayName(name), *fault);
  }
  return shared_.catalog->Load(name);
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
  return (IsPathName(name) || !NameFault(name)) && TableNamed(name)->LatestVersion();
}

void Warehouse::Drop(const TableName& name) const {
  const lake::TablePtr table = TableNamed(name);
  if (storage::Relative(root(), table->root()) == table->root()) {
    throw Error(
        "{} lies outside the warehouse, and silt deletes no such table. If you mean it, "
        "delete the folder.",
        table->root());
  }
  IsPathName(name) ? table->Drop() : shared_.catalog->Drop(name);
}

lake::SnapshotPtr Warehouse::Pinned(const lake::TablePtr& table) {
  const std::string& key = table->log_folder();
  if (const auto pinned = pins_.find(key); pinned != pins_.end()) {
    return pinned->second;
  }
  lake::SnapshotPtr snapshot;
  if (const std::scoped_lock lock(shared_.snapshots_mutex); shared_.snapshots.contains(key)) {
    snapshot = shared_.snapshots.at(key);
  }
  if (!snapshot || !lake::Cursor::At(*snapshot).IsAtHead(*table)) {
    snapshot = table->Latest();
    const std::scoped_lock lock(shared_.snapshots_mutex);
    shared_.snapshots[key] = snapshot;
  }
  while (snapshot && shared_.is_premature && shared_.is_premature(*snapshot, pins_)) {
    snapshot = snapshot->version() > 0 ? table->At(snapshot->version() - 1) : nullptr;
  }
  return pins_[key] = snapshot;
}

lake::SnapshotPtr Warehouse::Require(const TableName& name) {
  if (HasView(name)) {
    throw Error("{} is a view, and this needs a stored table", DisplayName(name));
  }
  auto snapshot = Pinned(TableNamed(name));
  if (!snapshot) {
    FailMissing(name);
  }
  return snapshot;
}

void Warehouse::FailMissing(const TableName& name) const {
  if (IsPathName(name) && EqualsIgnoreCase(name[0], "iceberg")) {
    throw MissingTableError(
        name, fmt::format("{} is no Iceberg table. Name the folder that holds its metadata folder, "
                          "or a file that ends in .metadata.json.",
                          storage::Resolve(base_folder(), name[1])));
  }
  if (IsPathName(name)) {
    throw MissingTableError(
        name,
        fmt::format("{} is no Delta table: there is no commit in its {} folder",
                    TableNamed(name)->root(), storage::NameOf(TableNamed(name)->log_folder())));
  }
  if (ContainsIgnoreCase(shared_.expected, DisplayName(name))) {
    throw MissingTableError(
        name, fmt::format("the table {0} does not exist yet. Build it with: silt run +{0}",
                          DisplayName(name)));
  }
  std::vector<std::string> known;
  if (name.size() == 3 && !NameFault(name) && !TableNamed(name)->root().starts_with(root())) {
    std::ranges::transform(ListOutside({name[0], name[1]}), std::back_inserter(known), DisplayName);
    throw MissingTableError(name, fmt::format("the catalog {} has no table {}.{}. {}", name[0],
                                              name[1], name[2], Suggest(DisplayName(name), known)));
  }
  std::ranges::transform(ListTables(), std::back_inserter(known), DisplayName);
  std::ranges::transform(ListViews(), std::back_inserter(known), DisplayName);
  throw MissingTableError(
      name, fmt::format("the table {} does not exist in {}. {}", DisplayName(name), root(),
                        Suggest(DisplayName(name), known)));
}

void Warehouse::Pin(const lake::SnapshotPtr& snapshot) {
  const std::string& key = snapshot->table()->log_folder();
  const std::scoped_lock lock(reads_mutex_, shared_.snapshots_mutex);
  reads_.erase(key);
  pins_[key] = shared_.snapshots[key] = snapshot;
}

void Warehouse::Forget(const lake::Table& table) {
  const std::scoped_lock lock(shared_.snapshots_mutex);
  shared_.snapshots.erase(table.log_folder());
  pins_.erase(table.log_folder());
}

void Warehouse::Refresh() {
  pins_.clear();
  pinned_views_.clear();
  const std::scoped_lock lock(reads_mutex_);
  reads_.clear();
}

void Warehouse::RecordRead(const lake::Table& table, lake::ReadSet read) {
  const std::scoped_lock lock(reads_mutex_);
  reads_[table.log_folder()].push_back(std::move(read));
}

lake::ReadSet Warehouse::ReadsOf(const lake::Table& table) const {
  const std::scoped_lock lock(reads_mutex_);
  const auto found = reads_.find(table.log_folder());
  if (found == reads_.end()) {
    return nullptr;
  }
  return [reads = found->second](const schema::DataFile& file) {
    return std::ranges::any_of(reads, [&](const lake::ReadSet& read) { return read(file); });
  };
}

std::shared_ptr<void> Warehouse::Shadow(const TableName& name, std::string query) {
  const std::string key = KeyOf(name);
  const auto hidden = shadows_.contains(key) ? std::optional(shadows_.at(key)) : std::nullopt;
  shadows_[key] = {name, [query = std::move(query)] { return query; }};
  return {nullptr, [this, key, hidden](void* /*nothing*/) {
            shadows_.erase(key);
            if (hidden) {
              shadows_.emplace(key, *hidden);
            }
          }};
}

const SharedWarehouse::View* Warehouse::FindView(const TableName& name) const {
  const std::string key = KeyOf(name);
  const auto& views = shadows_.contains(key) ? shadows_ : shared_.views;
  if (const auto found = views.find(key); found != views.end()) {
    return &found->second;
  }
  if (!pinned_views_.contains(key)) {
    const bool may_be_stored = !IsPathName(name) && !NameFault(name) && !IsModel(name);
    const auto view = may_be_stored ? stored_views().Find(name) : std::nullopt;
    pinned_views_[key] =
        view && !HasTable(name)
            ? std::optional(SharedWarehouse::View{view->name, [view] { return view->query; }})
            : std::nullopt;
  }
  const auto& pinned = pinned_views_.at(key);
  return pinned ? &*pinned : nullptr;
}

bool Warehouse::IsModel(const TableName& name) const {
  return shared_.views.contains(KeyOf(name)) ||
         ContainsIgnoreCase(shared_.expected, DisplayName(name));
}

std::optional<std::string> Warehouse::ViewQuery(const TableName& name) const {
  const SharedWarehouse::View* view = FindView(name);
  return view == nullptr ? std::nullopt : std::optional(view->query());
}

bool Warehouse::HasView(const TableName& name) const {
  return FindView(name) != nullptr;
}

std::vector<TableName> Warehouse::ListViews() const {
  auto views = shadows_;
  views.insert(shared_.views.begin(), shared_.views.end());
  std::vector<TableName> names = stored_views().List();
  std::erase_if(names, [&](const TableName& name) {
    return views.contains(KeyOf(name)) || IsModel(name) || HasTable(name);
  });
  for (const auto& [key, view] : views) {
    names.push_back(view.name);
  }
  return names;
}

VersionsInUse Warehouse::FindVersionsInUse(const lake::TablePtr& table) const {
  return shared_.reader_lookup ? shared_.reader_lookup(*this, table) : VersionsInUse();
}

}  // namespace silt::engine
