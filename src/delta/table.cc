#include "delta/table.h"

#include "base/ids.h"
#include "base/parallel.h"
#include "delta/transaction.h"
#include "storage/path.h"

namespace silt::delta {
namespace {

class Table final : public lake::Table {
 public:
  explicit Table(Log log) : log_(std::move(log)) {}

  storage::Storage& storage() const override { return log_.storage(); }
  const std::string& root() const override { return log_.root(); }
  const std::string& log_folder() const override { return log_.folder(); }
  std::string Locate(const schema::DataFile& file) const override { return log_.Locate(file); }

  std::optional<int64_t> LatestVersion() const override { return log_.ListTail().LatestVersion(); }
  lake::SnapshotPtr Latest() const override { return log_.Latest(); }
  lake::SnapshotPtr At(int64_t version) const override { return log_.At(version); }
  std::string CommitDigest(int64_t version) const override { return log_.CommitDigest(version); }

  std::optional<lake::Head> FindHead(std::optional<int64_t> known_version) const override {
    const auto commits = log_.StatCommits(
        known_version ? *known_version : log_.ReadHint().value("version", int64_t{0}));
    if (commits.empty()) {
      return std::nullopt;
    }
    return lake::Head{commits.rbegin()->first, commits.rbegin()->second.stamp};
  }

  lake::Commit ReadCommit(int64_t version) const override {
    Actions actions = log_.ReadCommit(version);
    lake::Commit commit{.info = std::move(actions.commit_info),
                        .adds = std::move(actions.adds),
                        .removes = std::move(actions.removes),
                        .change_files = std::move(actions.change_files)};
    if (!actions.metadata.is_null()) {
      commit.metadata = [json = std::move(actions.metadata)] { return MetadataFromJson(json); };
    }
    for (const SetTransaction& transaction : actions.transactions) {
      commit.app_versions[transaction.app_id] = transaction.version;
    }
    return commit;
  }

  std::optional<int64_t> TransactionVersion(std::string_view app_id,
                                            int64_t version) const override {
    return log_.TransactionVersion(app_id, version);
  }

  schema::RowSet ReadDeletedRows(const schema::DataFile& file) const override {
    return delta::ReadDeletedRows(storage(), root(), file);
  }

  std::optional<std::string> LocateDeletedRows(const schema::DataFile& file) const override {
    return file.deletion_vector ? DeletionVectorLocation(root(), *file.deletion_vector)
                                : std::nullopt;
  }

  std::unique_ptr<lake::Transaction> Begin(lake::SnapshotPtr base) const override {
    return std::make_unique<Transaction>(log_, std::move(base));
  }

  lake::TablePtr WithLogIn(std::string folder) const override {
    return MakeTable({storage(), log_.codec(), root(), std::move(folder)});
  }

  bool can_share_files() const override { return !log_.arbiter(); }

  void CopyHistory(int64_t first, int64_t last, const lake::Table& target) const override {
    const std::vector<std::string> names = log_.FilesOfVersions(first, last);
    ForEachAtOnce(names.size(), [&](size_t i) {
      target.storage().WriteNew(storage::JoinPath(target.log_folder(), names[i]),
                                storage().ReadAll(log_.PathOf(names[i])));
    });
  }

  // Spark can delete rows of a local file only if its path is spelled with one slash.
  schema::DataFile ReferTo(schema::DataFile file) const override {
    const auto uri = [](const std::string& location) {
      return (storage::IsUrl(location) ? "" : "file:") +
             storage::PercentEncode(location, "/:@=-_.~");
    };
    if (const auto location = LocateDeletedRows(file)) {
      file.deletion_vector->storage_type = "p";
      file.deletion_vector->path_or_inline = uri(*location);
    }
    file.path = uri(Locate(file));
    return file;
  }

  void Drop() const override {
    if (storage::IsUrl(root())) {
      DropObjects();
      return;
    }
    // The folder is moved aside first, so that a crash leaves no half of a table.
    const std::string trash = storage::JoinPath(storage::ParentOf(root()), ".dropped-" + NewId());
    storage().MoveIfAbsent(root(), trash);
    storage().RemoveFolder(trash);
  }

 private:
  // The log goes first, so that a crash leaves no older version without its files. But its newest
  // commit goes last, so that there is still a table to drop.
  void DropObjects() const {
    const std::string last = log_.PathOf(CommitName(LatestVersion().value_or(0)));
    for (const std::string& folder : {log_folder(), root()}) {
      std::vector<std::string> paths;
      const auto visit = [&](std::string_view path, const storage::FileInfo& /*info*/) {
        paths.push_back(storage::JoinPath(folder, path));
      };
      const auto wants = [](std::string_view /*path*/, bool /*is_folder*/) { return true; };
      storage().Walk(folder, {.wants = wants, .visit = visit});
      std::erase(paths, last);
      ForEachAtOnce(paths.size(), [&](size_t i) { storage().Remove(paths[i]); });
    }
    storage().RemoveFolder(root());
  }

  Log log_;
};

}  // namespace

lake::TablePtr MakeTable(Log log) {
  return std::make_shared<Table>(std::move(log));
}

}  // namespace silt::delta
