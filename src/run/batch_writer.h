#pragma once

#include <optional>
#include <string>

#include "run/workspace.h"

namespace silt::run {

inline constexpr const char* kOtherColumns =
    "recomputed, because its columns differ from the table's";

// Throws UsageError unless the query's columns are those that the model declares, if it does.
void CheckDeclaredColumns(const project::Model& model, const delta::Schema& columns);
// The query with the declared columns in their order and types, and then those in `extra`.
std::string WithDeclaredColumns(const project::Model& model, const std::string& query,
                                const std::vector<std::string>& extra = {});

// Gets the rows of a model's query into its table: makes or evolves the table, and lets the kind
// write. The commit is left to the caller, who adds the progress to it.
class BatchWriter {
 public:
  // `is_edited` says that the model's definition differs from that of its last commit.
  BatchWriter(Workspace& workspace, const Step& step, delta::Log log, bool replaces_rows,
              bool is_edited);

  kinds::Rows Bind(const project::Bindings& bindings) const;
  // For a model with a source, whose rows the kind may want to see first.
  kinds::Rows Bind(project::Bindings bindings, const engine::Relation& source,
                   const table::KindState& state = {},
                   std::map<int64_t, bool> partitions = {}) const;
  delta::Schema TableColumns(const kinds::Rows& rows) const;
  // Must come before the Change is begun, since it may commit wider types. For a kind that
  // mirrors its query it writes nothing, and only decides replaces_rows.
  void Prepare(const kinds::Rows& rows);
  bool replaces_rows() const { return replaces_rows_; }
  table::RowCounts Write(table::Change& change, const kinds::Rows& rows, table::KindState& state,
                         delta::Operation& operation) const;
  // After the commit: drops the columns that on_schema_change says to, and compacts.
  void Settle(const kinds::Rows& rows, bool has_written);

 private:
  void ShadowOwnTable();
  delta::Metadata NewMetadata(const table::Change& change, const delta::Schema& columns) const;
  delta::Metadata EvolvedMetadata(const table::Change& change, const delta::Schema& columns) const;
  void ApplySettings(delta::Metadata& metadata) const;
  std::vector<std::string> LayoutColumns(const char* option, const delta::Schema& schema) const;

  Workspace& workspace_;
  engine::Engine& engine_;
  const Step& step_;
  const project::Model& model_;
  delta::Log log_;
  bool replaces_rows_;
  bool is_edited_;
  engine::Relation own_rows_;
  std::shared_ptr<void> shadow_;
};

}  // namespace silt::run
