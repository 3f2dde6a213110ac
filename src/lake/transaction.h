#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "lake/table.h"

namespace silt::lake {

// Another writer got in the way. Nothing was committed; the work can be redone on the new version.
class ConflictError : public Error {
 public:
  using Error::Error;
};

// Storage failed, and the commit may have landed. Its files must not be deleted.
class CommitUnknownError : public Error {
 public:
  using Error::Error;
};

// What DESCRIBE HISTORY shows of a commit.
struct Operation {
  std::string name;
  Properties parameters;
  std::map<std::string, int64_t> metrics;
};

// Whether a file may hold rows that the transaction's reads would have seen. Null if it read none.
using ReadSet = std::function<bool(const schema::DataFile&)>;
inline bool AnyFile(const schema::DataFile& /*file*/) {
  return true;
}

// One optimistic, serializable commit in the making. Nobody sees any of it before Commit. It
// deletes no file when it is dropped: that is left to whoever wrote them.
class Transaction {
 public:
  virtual ~Transaction() = default;

  const TablePtr& table() const { return table_; }
  // Null for a table that does not exist yet.
  const SnapshotPtr& base() const { return base_; }
  // The files and application versions that it has been given so far.
  const lake::Commit& changes() const { return changes_; }
  bool empty() const;

  // These tell how the table will be after the commit.
  virtual const Metadata& metadata() const = 0;
  virtual schema::ColumnMapping mapping() const = 0;
  virtual bool has_change_feed() const = 0;
  virtual bool has_deletion_vectors() const = 0;
  // Whether its readers must understand them, though none may be written any more.
  virtual bool supports_deletion_vectors() const = 0;
  // False if only its catalog may compact it and delete its files.
  virtual bool allows_upkeep() const = 0;
  // Whether the metadata, or what the format needs for it, differs from the base's.
  virtual bool changes_definition() const = 0;

  // Throws if the format cannot hold such a table. `stored` is the metadata that the table's files
  // were written under, or null if all of them will be new.
  virtual void SetMetadata(Metadata metadata, const Metadata* stored) = 0;
  // Gives the table exactly the definition of a snapshot in the same format, so that it can take
  // over that one's files. The snapshot's table must allow all that this one does.
  virtual void CopyDefinition(const Snapshot& other) = 0;

  // Frees readers from understanding deletion vectors. They must be switched off, and no file may
  // have one. The base and the result must each get a checkpoint.
  virtual void DropDeletionVectors() = 0;
  // Makes every other transaction fail that has begun before this one is committed.
  virtual void ConflictWithAll() = 0;

  void Add(schema::DataFile file) { changes_.adds.push_back(std::move(file)); }
  // Takes back an Add.
  void Withdraw(const schema::DataFile& file);
  // `file` must be one of the base's, so that it is spelled as it was when it was added.
  virtual void Remove(schema::DataFile file, bool data_change);
  void AddChangeFile(schema::DataFile file);
  void SetAppVersion(const std::string& app_id, int64_t version) {
    changes_.app_versions[app_id] = version;
  }
  // Stores the positions of a file's deleted rows. They are durable once Commit is called.
  virtual schema::DeletionVector WriteDeletedRows(const schema::RowSet& rows) = 0;

  // Moves past commits that do not conflict, and returns the table as of this one. Throws
  // ConflictError or CommitUnknownError.
  virtual SnapshotPtr Commit(const Operation& operation, const ReadSet& reads) = 0;

 protected:
  Transaction(TablePtr table, SnapshotPtr base)
      : table_(std::move(table)), base_(std::move(base)) {}

 private:
  TablePtr table_;
  SnapshotPtr base_;
  lake::Commit changes_;
};

}  // namespace silt::lake
