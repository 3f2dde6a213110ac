#pragma once

#include <optional>
#include <string>

#include "run/workspace.h"

namespace silt::run {

inline constexpr const char* kOtherColumns =
    "recomputed, because its columns differ from the table's";

// Throws UsageError unless the query's columns are those that the model declares, if it does.
void CheckDeclaredColumns(const project::Model& model, const schema::Schema& columns);
// The query with the declared columns in their order and types, and then those in `extra`.
std::string WithDeclaredColumns(const project::Model& model, const std::string& query,
                                const std::vector<std::string>& extra = {});

// Gets the rows of a model's query into its table: makes or evolves the table, and lets the kind
// write. The commit is left to the caller, who adds the progress to it.
class BatchWriter {
 public:
  // `is_edited` says that the model's definition differs from that of its last commit.
  BatchWriter(Workspace& workspace, const Step& step, lake::TablePtr table, bool replaces_rows,
              bool is_edited);

  kinds::Rows Bind(const project::Bindings& bindings) const;
  // For a model with a source, whose rows the kind may want to see first.
  kinds::Rows Bind(project::Bindings bindings, const engine::Relation& source,
                   const table::KindState& state = {},
                   std::map<int64_t, bool> partitions = {}) const;
  schema::Schema TableColumns(const kinds::Rows& rows) const;
  // Throws if the table cannot take rows with these columns. For a kind that mirrors its query, it
  // decides replaces_rows instead.
  void Prepare(const kinds::Rows& rows);
  bool replaces_rows() const { return replaces_rows_; }
  // Puts the rows, and all that they change about the table's columns, into the change.
  table::RowCounts Write(table::Change& change, const kinds::Rows& rows, table::KindState& state,
                         lake::Operation& operation) const;
  // Compacts the table after the commit, if that is due.
  void Settle(bool has_written, const std::vector<std::string>& key);

 private:
  void ShadowOwnTable();
  void Retype(table::Change& change, const schema::Schema& columns) const;
  lake::Metadata NewMetadata(const table::Change& change, const schema::Schema& columns) const;
  lake::Metadata EvolvedMetadata(const table::Change& change, const schema::Schema& columns) const;
  void ApplySettings(lake::Metadata& metadata) const;
  std::vector<std::string> LayoutColumns(const char* option, const schema::Schema& schema) const;

  Workspace& workspace_;
  engine::Session& session_;
  const Step& step_;
  const project::Model& model_;
  lake::TablePtr table_;
  bool replaces_rows_;
  bool is_edited_;
  engine::Relation own_rows_;
  std::shared_ptr<void> shadow_;
};

}  // namespace silt::run
