#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lake/metadata.h"
#include "schema/column_mapping.h"
#include "schema/data_file.h"
#include "schema/row_set.h"
#include "storage/storage.h"

// Tables, whatever their format. Each format implements these interfaces in a folder of its own.
namespace silt::lake {

class Snapshot;
class Table;
class Transaction;
using SnapshotPtr = std::shared_ptr<const Snapshot>;
using TablePtr = std::shared_ptr<const Table>;

// A version was asked for that the table no longer holds.
class HistoryGoneError : public Error {
 public:
  using Error::Error;
};

// What one version of a table has changed.
struct Commit {
  // What DESCRIBE HISTORY shows, by the names of its columns. It is null if the writer gave none.
  Json info;
  // Null unless the commit sets the metadata. It throws if silt cannot read that, which need not
  // keep a caller from the rest.
  std::function<Metadata()> metadata;
  std::map<std::string, int64_t, std::less<>> app_versions;
  std::vector<schema::DataFile> adds;
  std::vector<schema::DataFile> removes;
  std::vector<schema::DataFile> change_files;

  bool ChangesData() const;
};

// A table's newest version, as a listing shows it.
struct Head {
  int64_t version = 0;
  uint64_t stamp = 0;  // Differs from that of the same version in a table that was made again.
};

// Is told that the versions from `first` up to, but without, `kept_from` are about to be deleted.
using BeforeExpiry = std::function<void(int64_t first, int64_t kept_from)>;

// A table at one version. It never changes, and threads may share it.
class Snapshot {
 public:
  virtual ~Snapshot() = default;

  virtual const TablePtr& table() const = 0;
  virtual int64_t version() const = 0;
  // See Table::CommitDigest.
  virtual const std::string& commit_digest() const = 0;
  // See Table::DefinitionDigest.
  virtual std::string definition_digest() const { return ""; }
  virtual const Metadata& metadata() const = 0;
  const schema::Schema& schema() const { return metadata().schema; }
  virtual schema::ColumnMapping mapping() const = 0;
  // The columns of DESCRIBE DETAIL that belong to the format, such as its name and version.
  virtual Json FormatDetails() const = 0;
  // The version that the application has recorded with its last commit.
  virtual std::optional<int64_t> TransactionVersion(std::string_view app_id) const = 0;

  // In the order of their first addition. They are read when first asked for, so that an append
  // costs the same however many there are.
  virtual const std::vector<schema::DataFile>& files() const = 0;
  // The files that were removed, and that time travel may still need.
  virtual std::vector<schema::DataFile> ReadTombstones() const = 0;
  // The times of the commits from version `first` up to this one that are still kept, in
  // milliseconds. They rise strictly.
  virtual std::map<int64_t, int64_t> CommitTimes(int64_t first) const = 0;

  // Writes a checkpoint if one is due, and then returns the snapshot to go on with, since what this
  // one rests on may be cleaned away. Else it returns null. A failure harms nothing.
  virtual SnapshotPtr CheckpointIfDue() const = 0;
  // The same whether it is due or not. It never returns null.
  virtual SnapshotPtr ForceCheckpoint(bool keeps_tombstones) const = 0;
  // Deletes the history that is older than its retention time, but keeps every version from the
  // result of `oldest_needed` on readable. Returns whether it deleted any.
  virtual bool ExpireHistory(const std::function<int64_t()>& oldest_needed,
                             const BeforeExpiry& before_expiry) const = 0;
  // Deletes all history before this version, which must come from ForceCheckpoint.
  virtual void TruncateHistory() const = 0;
};

// The place of a table, which need not exist yet. Each call looks at the storage anew, and threads
// may share it.
class Table {
 public:
  virtual ~Table() = default;

  virtual storage::Storage& storage() const = 0;
  // The folder of its data files.
  virtual const std::string& root() const = 0;
  // The folder of its commits. Two objects stand for the same table if this is equal.
  virtual const std::string& log_folder() const = 0;
  // Where the data file lies.
  virtual std::string Locate(const schema::DataFile& file) const = 0;

  // The first gives nothing, and the second null, if there is no table.
  virtual std::optional<int64_t> LatestVersion() const = 0;
  virtual SnapshotPtr Latest() const = 0;
  // In one request if the table is known to have reached a version. It gives nothing if there is no
  // table, or if it has not reached that version after all.
  virtual std::optional<Head> FindHead(std::optional<int64_t> known_version) const = 0;
  // Both throw HistoryGoneError for a version that was cleaned away.
  virtual SnapshotPtr At(int64_t version) const = 0;
  virtual Commit ReadCommit(int64_t version) const = 0;
  // The versions that the table has between these two, in order, since a format may leave numbers
  // out. It may throw HistoryGoneError.
  virtual std::vector<int64_t> VersionsBetween(int64_t first, int64_t last) const;
  // Where a format can change a table's columns without a new version, this tells them apart, as of
  // the last look at the newest version.
  virtual std::string DefinitionDigest() const { return ""; }
  // Tells this commit from one of the same version in a table that was dropped and made again. It
  // is empty if the commit is gone.
  virtual std::string CommitDigest(int64_t version) const = 0;
  // What At(version)->TransactionVersion(app_id) gives, but cheaper if a recent commit tells.
  virtual std::optional<int64_t> TransactionVersion(std::string_view app_id,
                                                    int64_t version) const = 0;

  // The positions of the file's deleted rows. Throws if they are missing or damaged.
  virtual schema::RowSet ReadDeletedRows(const schema::DataFile& file) const = 0;
  // The file that holds those positions, if there is one.
  virtual std::optional<std::string> LocateDeletedRows(const schema::DataFile& file) const = 0;

  // Starts a commit on top of `base`, which is null for a table that does not exist yet. Throws if
  // silt cannot write to the table.
  virtual std::unique_ptr<Transaction> Begin(SnapshotPtr base) const = 0;
  // A table with the same root whose commits lie in another folder. Readers of this table see
  // nothing of it, and its files can become this table's without being moved.
  virtual TablePtr WithLogIn(std::string folder) const = 0;
  // Whether Spark and the warehouse's tables can take its files as they are, given its root.
  virtual bool can_share_files() const { return true; }
  // Gives another table of this format, which has no log yet, this one's history from version
  // `first` to `last`, as far as that is kept. Its commits are the same to the byte, and so name
  // their files from its own root.
  virtual void CopyHistory(int64_t first, int64_t last, const Table& target) const = 0;
  // The file as another table's log must name it, to read it where it lies.
  virtual schema::DataFile ReferTo(schema::DataFile file) const = 0;
  // Deletes the table with all of its files. After a crash, it is gone or can be dropped again.
  virtual void Drop() const = 0;
};

}  // namespace silt::lake
