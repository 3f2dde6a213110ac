#pragma once

#include <optional>
#include <string>

#include "run/workspace.h"

namespace silt::run {

// Gets the rows of a model's query into its table: makes or evolves the table, and lets the kind
// write. The commit is left to the caller, who adds the progress to it.
class BatchWriter {
 public:
  // `is_edited` says that the model's definition differs from that of its last commit.
  BatchWriter(Workspace& workspace, const Step& step, bool replaces_rows, bool is_edited);

  // Binds the query over `source`, which stands for @source.
  kinds::Rows Bind(const std::string& source) const;
  // Must come before the Change is begun, since it may commit wider types.
  void Prepare(const delta::Log& log, const kinds::Rows& rows) const;
  table::RowCounts Write(table::Change& change, const kinds::Rows& rows,
                         delta::Operation& operation) const;

 private:
  delta::Schema StoredColumns(const kinds::Rows& rows) const;
  delta::Metadata NewMetadata(const table::Change& change, const delta::Schema& columns) const;
  delta::Metadata EvolvedMetadata(const table::Change& change, const delta::Schema& columns) const;
  void ApplySettings(delta::Metadata& metadata) const;
  std::vector<std::string> PartitionColumns(const delta::Schema& schema) const;

  Workspace& workspace_;
  const Step& step_;
  bool replaces_rows_;
  bool is_edited_;
};

}  // namespace silt::run
