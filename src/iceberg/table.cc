// Anyone's Iceberg table as a lake::Table. Its versions are those of SnapshotRecord.

#include "iceberg/file_lists.h"
#include "iceberg/format.h"
#include "iceberg/metadata_file.h"
#include "lake/transaction.h"
#include "storage/path.h"

namespace silt::iceberg {
namespace {

using StatePtr = std::shared_ptr<const TableState>;

std::string DigestOf(const SnapshotRecord* snapshot) {
  return snapshot != nullptr ? std::to_string(snapshot->id) : kNoSnapshot;
}

class Snapshot final : public lake::Snapshot {
 public:
  // `record` is null for a table that has had no rows. `lists` belongs to the table.
  Snapshot(lake::TablePtr table, FileLists& lists, StatePtr state, const SnapshotRecord* record,
           std::optional<int64_t> schema_id)
      : table_(std::move(table)),
        lists_(lists),
        state_(std::move(state)),
        record_(record),
        digest_(DigestOf(record)),
        metadata_(state_->MetadataWith(schema_id)) {}

  const lake::TablePtr& table() const override { return table_; }
  int64_t version() const override { return record_ != nullptr ? record_->version : 0; }
  const std::string& commit_digest() const override { return digest_; }
  std::string definition_digest() const override { return state_->definition_digest; }
  const lake::Metadata& metadata() const override { return metadata_; }
  schema::ColumnMapping mapping() const override { return schema::ColumnMapping::kId; }
  Json FormatDetails() const override {
    return {{"format", "iceberg"}, {"minReaderVersion", state_->format_version}};
  }
  std::optional<int64_t> TransactionVersion(std::string_view /*app_id*/) const override {
    return std::nullopt;
  }

  const std::vector<schema::DataFile>& files() const override {
    const std::scoped_lock lock(mutex_);
    if (!files_) {
      files_ =
          record_ != nullptr ? lists_.FilesOf(*state_, *record_) : std::vector<schema::DataFile>();
    }
    return *files_;
  }

  std::map<int64_t, int64_t> CommitTimes(int64_t first) const override {
    std::map<int64_t, int64_t> times_ms;
    int64_t time_ms = -1;
    for (const auto& [each, snapshot] : state_->ancestors) {
      time_ms = std::max(snapshot->time_ms, time_ms + 1);
      if (each >= first && each <= version()) {
        times_ms[each] = time_ms;
      }
    }
    return times_ms;
  }

  // Its upkeep is for its writers.
  std::vector<schema::DataFile> ReadTombstones() const override { return {}; }
  lake::SnapshotPtr CheckpointIfDue() const override { return nullptr; }
  lake::SnapshotPtr ForceCheckpoint(bool /*keeps_tombstones*/) const override {
    throw Error("an Iceberg table has no checkpoints");
  }
  bool ExpireHistory(const std::function<int64_t()>& /*oldest_needed*/,
                     const lake::BeforeExpiry& /*before_expiry*/) const override {
    return false;
  }
  void TruncateHistory() const override {
    throw Error("only the writers of an Iceberg table can expire its snapshots");
  }

 private:
  lake::TablePtr table_;
  FileLists& lists_;
  StatePtr state_;
  const SnapshotRecord* record_;
  std::string digest_;
  lake::Metadata metadata_;
  mutable std::mutex mutex_;
  mutable std::optional<std::vector<schema::DataFile>> files_;
};

// Only the calls that ask for the newest version look at the table anew.
class Table final : public lake::Table, public std::enable_shared_from_this<Table> {
 public:
  using Finder = std::function<std::optional<lake::IcebergPointer>()>;

  // `folder` is empty for a table that a catalog finds.
  Table(engine::Database& database, std::string label, std::string folder, Finder find)
      : storage_(database.storage()),
        label_(std::move(label)),
        folder_(std::move(folder)),
        find_(std::move(find)),
        deletes_(database),
        lists_(storage_, deletes_) {
    const StatePtr state = folder_.empty() ? Refresh() : nullptr;
    root_ = state ? LocationOf(state->location) : folder_.empty() ? label_ : folder_;
  }

  storage::Storage& storage() const override { return storage_; }
  const std::string& root() const override { return root_; }
  const std::string& log_folder() const override { return label_; }
  std::string Locate(const schema::DataFile& file) const override { return file.path; }

  std::optional<int64_t> LatestVersion() const override {
    const StatePtr state = Refresh();
    if (!state) {
      return std::nullopt;
    }
    return state->current() != nullptr ? state->current()->version : 0;
  }

  lake::SnapshotPtr Latest() const override {
    const StatePtr state = Refresh();
    return state ? SnapshotOf(state, state->current(), std::nullopt) : nullptr;
  }

  std::optional<lake::Head> FindHead(std::optional<int64_t> /*known_version*/) const override {
    const lake::SnapshotPtr latest = Latest();
    if (!latest) {
      return std::nullopt;
    }
    return lake::Head{latest->version(),
                      HashBytes(latest->commit_digest() + latest->definition_digest()).low};
  }

  // It also takes the id of a snapshot, as Iceberg's own time travel does.
  lake::SnapshotPtr At(int64_t version) const override {
    const StatePtr state = Known();
    const SnapshotRecord* snapshot =
        state->ancestors.contains(version) ? nullptr : state->FindSnapshot(version);
    if (snapshot == nullptr) {
      if (version < 0 || version > (state->current() != nullptr ? state->current()->version : 0)) {
        throw Error("{} has no snapshot with the id or sequence number {}. See DESCRIBE HISTORY.",
                    root_, version);
      }
      const auto later = state->ancestors.upper_bound(version);
      snapshot = later == state->ancestors.begin() ? nullptr : std::prev(later)->second;
    }
    if (snapshot == nullptr && (version > 0 || CommitDigest(0) != kNoSnapshot)) {
      throw lake::HistoryGoneError("version {} of {} has expired.", version, root_);
    }
    return SnapshotOf(state, snapshot, snapshot != nullptr ? snapshot->schema_id : std::nullopt);
  }

  std::vector<int64_t> VersionsBetween(int64_t first, int64_t last) const override {
    const StatePtr state = Known();
    std::vector<int64_t> versions;
    if (first <= last) {
      Ancestor(*state, last);
      std::ranges::copy_if(std::views::keys(state->ancestors), std::back_inserter(versions),
                           [&](int64_t version) { return version >= first && version <= last; });
    }
    return versions;
  }

  lake::Commit ReadCommit(int64_t version) const override {
    const StatePtr state = Known();
    const SnapshotRecord& snapshot = Ancestor(*state, version);
    lake::Commit commit{.info = {{"operation", snapshot.operation()},
                                 {"operationParameters", {{"snapshotId", DigestOf(&snapshot)}}},
                                 {"operationMetrics", snapshot.summary}}};
    lists_.FindChanges(*state, snapshot, commit);
    return commit;
  }

  // Of an expired snapshot, the oldest that is kept still knows the id if it was its parent. Any
  // other version that is no ancestor's matches no digest, since what followed it cannot be told.
  std::string CommitDigest(int64_t version) const override {
    const StatePtr state = KnownIfPresent();
    if (!state) {
      return "";
    }
    const auto found = state->ancestors.lower_bound(version);
    if (found != state->ancestors.end() && found->first == version) {
      return DigestOf(found->second);
    }
    if (found == state->ancestors.begin() && found != state->ancestors.end() &&
        found->second->parent_id) {
      return std::to_string(*found->second->parent_id);
    }
    return found == state->ancestors.begin() ? kNoSnapshot : "elsewhere";
  }

  std::string DefinitionDigest() const override {
    const StatePtr state = KnownIfPresent();
    return state ? state->definition_digest : "";
  }

  std::optional<int64_t> TransactionVersion(std::string_view /*app_id*/,
                                            int64_t /*version*/) const override {
    return std::nullopt;
  }

  schema::RowSet ReadDeletedRows(const schema::DataFile& file) const override {
    return file.deletion_vector ? deletes_.Read(shared_from_this(), *Known(), file)
                                : schema::RowSet();
  }

  std::optional<std::string> LocateDeletedRows(const schema::DataFile& file) const override {
    return file.deletion_vector ? std::optional(Known()->Locate(deletes_.FirstPath(file)))
                                : std::nullopt;
  }

  bool can_share_files() const override { return false; }
  std::unique_ptr<lake::Transaction> Begin(lake::SnapshotPtr /*base*/) const override {
    RefuseWrite();
  }
  lake::TablePtr WithLogIn(std::string /*folder*/) const override { RefuseWrite(); }
  void CopyHistory(int64_t /*first*/, int64_t /*last*/,
                   const lake::Table& /*target*/) const override {
    RefuseWrite();
  }
  schema::DataFile ReferTo(schema::DataFile /*file*/) const override { RefuseWrite(); }
  void Drop() const override { RefuseWrite(); }

 private:
  [[noreturn]] void RefuseWrite() const {
    if (!KnownIfPresent()) {
      throw Error(
          "silt makes tables only in its warehouse, and not as {}. A model's table is registered "
          "in catalogs, and with iceberg: true it is an Iceberg table too.",
          root_);
    }
    throw Error("{} is an Iceberg table, which silt only reads. Write to a table of the warehouse.",
                root_);
  }

  const SnapshotRecord& Ancestor(const TableState& state, int64_t version) const {
    const auto found = state.ancestors.find(version);
    if (found == state.ancestors.end()) {
      throw lake::HistoryGoneError("version {} of {} has expired, or was rolled back.", version,
                                   root_);
    }
    return *found->second;
  }

  lake::SnapshotPtr SnapshotOf(StatePtr state, const SnapshotRecord* record,
                               std::optional<int64_t> schema_id) const {
    return std::make_shared<Snapshot>(shared_from_this(), lists_, std::move(state), record,
                                      schema_id);
  }

  StatePtr Refresh() const {
    // An older answer must not take the place of a newer one.
    const std::scoped_lock in_turn(refresh_mutex_);
    const auto pointer = find_();
    const std::string text = !pointer                      ? ""
                             : pointer->metadata.is_null() ? storage_.ReadAll(pointer->location)
                                                           : ToText(pointer->metadata);
    StatePtr state = text.empty() && !pointer ? nullptr : state_;
    if (const Digest digest = HashBytes(text); pointer && (!state || digest != text_digest_)) {
      state = std::make_shared<TableState>(ParseMetadata(text, pointer->location), label_, folder_);
      text_digest_ = digest;
    }
    const std::scoped_lock lock(state_mutex_);
    return state_ = state;
  }

  StatePtr KnownIfPresent() const {
    if (const std::scoped_lock lock(state_mutex_); state_) {
      return state_;
    }
    return Refresh();
  }

  StatePtr Known() const {
    StatePtr state = KnownIfPresent();
    if (!state) {
      throw Error("the Iceberg table {} is gone", root_);
    }
    return state;
  }

  storage::Storage& storage_;
  std::string label_;
  std::string folder_;
  std::string root_;
  Finder find_;
  mutable DeleteReader deletes_;
  mutable FileLists lists_;
  mutable std::mutex refresh_mutex_;
  mutable Digest text_digest_;
  mutable std::mutex state_mutex_;  // The state is set under both.
  mutable StatePtr state_;
};

}  // namespace
}  // namespace silt::iceberg

namespace silt::lake {

TablePtr OpenIcebergTable(engine::Database& database, const std::string& path) {
  storage::Storage& storage = database.storage();
  const auto point_to = [](const std::optional<std::string>& location) {
    return location ? std::optional(IcebergPointer{*location}) : std::nullopt;
  };
  if (!iceberg::IsMetadataName(storage::NameOf(path))) {
    const std::string folder = storage::JoinPath(path, kIcebergFolder);
    return std::make_shared<iceberg::Table>(database, folder, path, [&storage, folder, point_to] {
      return point_to(iceberg::FindPresentMetadata(storage, folder));
    });
  }
  const std::string parent = storage::ParentOf(path);
  return std::make_shared<iceberg::Table>(
      database, path, storage::NameOf(parent) == kIcebergFolder ? storage::ParentOf(parent) : "",
      [&storage, path, point_to] {
        return point_to(storage.Stat(path) ? std::optional(path) : std::nullopt);
      });
}

TablePtr OpenIcebergTable(engine::Database& database, const std::string& label,
                          std::function<std::optional<IcebergPointer>()> find) {
  return std::make_shared<iceberg::Table>(database, label, "", std::move(find));
}

}  // namespace silt::lake
