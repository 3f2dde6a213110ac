#pragma once

#include <functional>

#include "run/workspace.h"

namespace silt::run {

// A commit that gives a model another progress record for the same batch. To the model, its
// statements and its dependants, all is as before. The caller holds the model's lock.
class RecordRewrite {
 public:
  // The table must have a record. The project need not have its model.
  RecordRewrite(Workspace& workspace, const engine::TableName& model);

  table::Change& change() { return change_; }
  table::Progress& progress() { return progress_; }

  using Committer = std::function<lake::SnapshotPtr(table::Change&, lake::Operation)>;
  lake::SnapshotPtr Commit(const char* operation_name,
                           const Committer& commit = &table::Change::Commit);

 private:
  Workspace& workspace_;
  const Step* step_;
  table::Change change_;
  table::Progress progress_;
};

}  // namespace silt::run
