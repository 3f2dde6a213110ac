#pragma once

#include <string>
#include <vector>

#include "table/change.h"
#include "table/garbage.h"

namespace silt::table {

// Leaves of a table only what its newest version holds. No step changes a row, and after a crash a
// new Erasure finds all that is left to do.
class Erasure {
 public:
  // Rewrites the files that store deleted rows or dropped columns, and lists what may have to go.
  Erasure(engine::Session& session, lake::TablePtr table);

  // Commits `change`, which must have begun after the constructor, as the version with which
  // history will begin. Every write that is under way then fails, so none needs a listed file.
  lake::SnapshotPtr CommitFence(Change& change, lake::Operation operation);
  // Deletes the earlier versions and their files. No one may need them any more.
  FileTally Finish();
  // The files that Finish has left in the folder since they do not look like the table's.
  const std::vector<std::string>& strangers() const { return strangers_; }

 private:
  engine::Session& session_;
  lake::TablePtr table_;
  std::vector<std::string> data_files_;
  std::vector<std::string> folders_;
  std::vector<std::string> progress_files_;
  std::vector<std::string> strangers_;
  lake::SnapshotPtr fence_;
};

}  // namespace silt::table
