#pragma once

#include <functional>
#include <map>
#include <string>

#include "delta/snapshot.h"

namespace silt::delta {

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
using ReadSet = std::function<bool(const FileAction&)>;
inline bool AnyFile(const FileAction& /*file*/) {
  return true;
}

// One optimistic, serializable commit.
class Transaction {
 public:
  // `base` is null for a table that does not exist yet. Throws if silt cannot write to the table.
  Transaction(Log log, SnapshotPtr base);

  const Log& log() const { return log_; }
  const SnapshotPtr& base() const { return base_; }
  // As they will be after the commit.
  const Metadata& metadata() const { return metadata_; }
  const Protocol& protocol() const { return protocol_; }
  ColumnMapping mapping() const { return ColumnMappingOf(protocol_, metadata_); }
  const Actions& actions() const { return actions_; }
  bool empty() const;

  // Raises the protocol as far as the metadata needs.
  void SetMetadata(Metadata metadata);
  // `stored` is what the files that the table will hold were written under, or null if all are new.
  void SetMetadata(Metadata metadata, const Metadata* stored);
  void Add(FileAction file) { actions_.adds.push_back(std::move(file)); }
  // `file` must be one of the base's, so that the remove spells it as the add did.
  void Remove(FileAction file, bool data_change);
  void AddChangeFile(FileAction file);
  void SetAppVersion(std::string app_id, int64_t version);

  // Moves past commits that do not conflict, and returns the table as of this one.
  SnapshotPtr Commit(const Operation& operation, const ReadSet& reads);

 private:
  std::string Serialize(const Operation& operation, int64_t version, bool blind_append);
  void StampInCommitTime(int64_t version, Json& commit_info);
  std::string Put(int64_t version, const std::string& text) const;
  void CheckConflicts(int64_t version, const Actions& winner, const ReadSet& reads) const;

  Log log_;
  SnapshotPtr base_;
  Metadata metadata_;
  Protocol protocol_;
  Actions actions_;
  std::string id_;
};

}  // namespace silt::delta
