#include "run/branches/branch.h"

#include "base/clock.h"
#include "base/ids.h"
#include "base/strings.h"
#include "storage/path.h"
#include "table/progress.h"
#include "table/quarantine.h"

namespace silt::run {
namespace {

// The folder of the branches may hold other things too, which silt must never remove.
constexpr std::string_view kBranchEnding = ".branch";

Json MemberToJson(const BranchMember& member) {
  return {{"name", member.name},
          {"id", member.id},
          {"edit", member.edit},
          {"mode", member.mode},
          {"is_forced", member.is_forced},
          {"definition", member.definition},
          {"parents", member.parents},
          {"base", member.base ? member.base->ToJson() : Json()},
          {"base_progress", member.base_progress},
          {"base_parts", member.base_parts},
          {"oldest_version", member.oldest_version},
          {"compared_version", OrNull(member.compared_version)},
          {"finished_version", OrNull(member.finished_version)},
          {"failure", member.failure}};
}

BranchMember MemberFromJson(const Json& json) {
  return {.name = json.at("name"),
          .id = json.at("id"),
          .edit = json.at("edit"),
          .mode = json.at("mode"),
          .is_forced = json.at("is_forced"),
          .definition = json.at("definition"),
          .parents = json.at("parents"),
          .base = lake::Cursor::FromJson(json.at("base")),
          .base_progress = json.at("base_progress"),
          .base_parts = json.at("base_parts"),
          .oldest_version = json.at("oldest_version"),
          .is_cloned = true,
          .compared_version = Member<int64_t>(json, "compared_version"),
          .finished_version = Member<int64_t>(json, "finished_version"),
          .failure = json.at("failure")};
}

}  // namespace

Branch::Branch(storage::Storage& storage, const project::Config& config, std::string name)
    : Branch(storage, config, std::move(name), config.branches) {}

Branch::Branch(storage::Storage& storage, const project::Config& config, std::string name,
               const std::string& parent_folder)
    : storage_(&storage), config_(&config), name_(std::move(name)) {
  constexpr size_t kLongestFolderName = 200;
  const std::string encoded = storage::PercentEncode(name_, "-_");
  if (name_.empty() || encoded.size() > kLongestFolderName) {
    throw UsageError("a branch needs a name of 1 to {} letters, such as fix-tax",
                     kLongestFolderName);
  }
  folder_ = storage::JoinPath(parent_folder, encoded + std::string(kBranchEnding));
  Read();
}

std::string Branch::RecordPath() const {
  return storage::JoinPath(folder_, "branch.json");
}

// A branch can always be built again, so one with a damaged record counts as absent.
void Branch::Read() {
  id_.clear();
  members.clear();
  uncloned_.clear();
  holds.clear();
  text_ = storage_->ReadIfPresent(RecordPath()).value_or("");
  try {
    const Json record = Json::parse(text_);
    if (record.at("format") > table::kStateFormat) {
      throw Error("the branch {} was made by a later release. Upgrade silt.", name_);
    }
    used_ms_ = record.at("used_at");
    expires_ms_ = record.at("expires_at");
    if (expires_ms_ <= NowMillis()) {
      return;
    }
    for (const Json& json : record.at("members")) {
      BranchMember member = MemberFromJson(json);
      members[engine::StoredName(member.name)] = std::move(member);
    }
    for (const Json& json : record.value("uncloned", Json::array())) {
      BranchMember member = MemberFromJson(json);
      member.is_cloned = false;
      uncloned_[engine::StoredName(member.name)] = std::move(member);
    }
    holds = record.at("holds");
    id_ = record.at("id");
  } catch (const Json::exception&) {
    members.clear();
  }
}

bool Branch::IsOutdated() const {
  return storage_->ReadIfPresent(RecordPath()).value_or("") != text_;
}

BranchMembers Branch::KnownMembers() const {
  BranchMembers known = members;
  known.insert(uncloned_.begin(), uncloned_.end());
  return known;
}

void Branch::Save() {
  uncloned_.clear();
  if (!exists()) {
    storage_->RemoveFolder(folder_);
    id_ = NewId();
  }
  used_ms_ = NowMillis();
  expires_ms_ = used_ms_ + config_->branch_retention_ms;
  Json cloned = Json::array();
  Json uncloned = Json::array();
  for (const BranchMember& member : std::views::values(members)) {
    (member.is_cloned ? cloned : uncloned).push_back(MemberToJson(member));
  }
  text_ = ToText({{"format", table::kStateFormat},
                  {"id", id_},
                  {"used_at", used_ms_},
                  {"expires_at", expires_ms_},
                  {"members", std::move(cloned)},
                  {"uncloned", std::move(uncloned)},
                  {"holds", holds}});
  storage_->Replace(RecordPath(), text_);
  storage_->Sync(RecordPath());
  storage_->Sync(folder_);
}

// The record goes first, so that a crash leaves no branch with a part of its files.
void Branch::Remove() {
  if (storage_->Stat(RecordPath())) {
    storage_->Remove(RecordPath());
    storage_->Sync(folder_);
  }
  storage_->RemoveFolder(folder_);
  Read();
}

std::unique_ptr<storage::Lock> Branch::Lock() {
  auto lock = storage_->TryLock(folder_ + ".lock");
  if (!lock) {
    throw BusyError("another command holds the branch {}; try again when it has ended", name_);
  }
  Read();
  return lock;
}

std::vector<Branch> Branch::ListAll(storage::Storage& storage, const project::Config& config,
                                    const std::string& parent_folder) {
  std::vector<Branch> branches;
  for (std::string entry : storage.List(parent_folder, "")) {
    if (entry.ends_with(kBranchEnding) && entry != kBranchEnding) {
      entry.resize(entry.size() - kBranchEnding.size());
      branches.push_back(Branch(storage, config, storage::PercentDecode(entry), parent_folder));
    }
  }
  return branches;
}

std::vector<Branch> Branch::List(storage::Storage& storage, const project::Config& config) {
  std::vector<Branch> branches = ListAll(storage, config, config.branches);
  std::erase_if(branches, std::not_fn(&Branch::exists));
  return branches;
}

std::vector<Branch> Branch::ListEverywhere(storage::Storage& storage,
                                           const project::Config& config) {
  std::vector<Branch> branches;
  for (const std::string& folder :
       std::set{config.branches, project::Config::DefaultBranches(config.warehouse)}) {
    std::ranges::move(ListAll(storage, config, folder), std::back_inserter(branches));
  }
  return branches;
}

void Branch::RemoveExpired(storage::Storage& storage, const project::Config& config) {
  for (Branch& branch : ListAll(storage, config, config.branches)) {
    try {
      if (const auto lock = branch.exists() ? nullptr : branch.Lock(); !branch.exists()) {
        branch.Remove();
      }
    } catch (const BusyError&) {
      continue;  // It is being started.
    }
  }
}

std::optional<int64_t> Branch::OldestVersionHeld(storage::Storage& storage,
                                                 const project::Config& config,
                                                 const lake::Table& table) {
  std::optional<int64_t> oldest;
  std::optional<std::string> table_id;
  for (const Branch& branch : ListEverywhere(storage, config)) {
    table_id = table_id ? table_id : table.Latest()->metadata().id;
    if (const auto held = branch.holds.find(*table_id); held != branch.holds.end()) {
      oldest = std::min(oldest.value_or(held->second), held->second);
    }
  }
  return oldest;
}

void Branch::Require() const {
  if (exists()) {
    return;
  }
  std::vector<std::string> names;
  std::ranges::transform(List(*storage_, *config_), std::back_inserter(names), &Branch::name);
  throw UsageError("there is no branch {0}. {1}Start it with: silt run --branch {0}", name_,
                   names.empty() ? "" : Suggest(name_, names) + " ");
}

std::string Branch::InBranch(const std::string& path) const {
  return storage::JoinPath(folder_ + "/tables", storage::Relative(warehouse(), path));
}

std::optional<std::string> Branch::InWarehouse(const std::string& path) const {
  const std::string below = storage::Relative(folder_ + "/tables", path);
  return below == path ? std::nullopt : std::optional(storage::JoinPath(warehouse(), below));
}

// Other programs could not find the files that a clone leaves in the warehouse, so its log does not
// lie where they look.
lake::TablePtr Branch::WithOwnLog(const lake::Table& table) {
  return table.WithLogIn(storage::JoinPath(table.root(), "_branch_log"));
}

lake::TablePtr Branch::TableFor(const engine::Warehouse& warehouse,
                                const lake::Table& table) const {
  return WithOwnLog(*warehouse.TableAt(InBranch(table.root())));
}

const BranchMember* Branch::Find(const engine::TableName& model) const {
  const auto found = members.find(engine::StoredName(model));
  return found == members.end() ? nullptr : &found->second;
}

bool Branch::Hides(engine::TableName table) const {
  if (Find(table) == nullptr && Lower(table.back()).ends_with(table::kQuarantineSuffix)) {
    table.back().resize(table.back().size() - table::kQuarantineSuffix.size());
  }
  const BranchMember* member = Find(table);
  return member != nullptr && member->is_cloned;
}

}  // namespace silt::run
