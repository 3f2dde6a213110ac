#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/sql/tokens.h"
#include "statements/executor.h"
#include "table/edit.h"

namespace silt::statements {

// A statement whose first keywords have been read, and the syntax that statements share.
class Statement : public engine::TokenReader {
 public:
  Statement(engine::Session& session, Settings& settings, std::string_view sql)
      : TokenReader(sql), session_(session), settings_(settings) {}

  engine::Session& session() const { return session_; }
  engine::Warehouse& warehouse() const { return session_.warehouse(); }
  Settings& settings() const { return settings_; }

  // Reads a leading WITH, for WithPrefix.
  void ReadPrefix();
  // The query, able to use the statement's common table expressions.
  std::string WithPrefix(std::string_view query) const;
  bool has_prefix() const { return !prefix_.empty(); }

  // A dotted name, or a path as a string.
  engine::TableName TableName();
  // The same, for a table that must exist.
  lake::TablePtr ExistingTable();
  // ExistingTable with an optional alias, which none of `keywords` is taken for.
  std::pair<lake::TablePtr, std::string> AliasedTable(
      std::initializer_list<std::string_view> keywords);
  // An expression up to one of `stops`. Columns may be qualified by the whole name of the table
  // last read.
  std::string Expression(std::initializer_list<std::string_view> stops);
  std::optional<std::string> OptionalWhere(std::initializer_list<std::string_view> stops = {});
  // Nothing for DEFAULT.
  std::optional<std::string> ValueOrDefault(std::initializer_list<std::string_view> stops);
  // a = 1, b.c = 2
  std::vector<table::Assignment> Assignments();
  std::string Text();

 private:
  engine::Session& session_;
  Settings& settings_;
  std::string prefix_;
  engine::TableName table_;
};

// The table as of an optional VERSION AS OF or TIMESTAMP AS OF.
lake::SnapshotPtr ReadVersion(Statement& statement, const lake::SnapshotPtr& latest);

// A result of one row of counts.
Outcome Summary(const std::vector<std::pair<std::string, int64_t>>& counts);
// Commits, unless there is nothing to, and compacts if the table's properties ask for that.
void CommitIfChanged(table::Change& change, lake::Operation operation);
// As Spark shows a condition in the history.
lake::Properties PredicateParameter(const std::optional<std::string>& condition);

Outcome Alter(Statement& statement);
Outcome AlterView(Statement& statement);
Outcome Comment(Statement& statement);
Outcome Create(Statement& statement);
Outcome CreateOrReplace(Statement& statement);
Outcome CreateOrReplaceView(Statement& statement);
Outcome CreateSchema(Statement& statement);
Outcome CreateView(Statement& statement);
Outcome Delete(Statement& statement);
Outcome Drop(Statement& statement);
Outcome DropSchema(Statement& statement);
Outcome DropView(Statement& statement);
Outcome Insert(Statement& statement);
Outcome Merge(Statement& statement);
Outcome Optimize(Statement& statement);
Outcome Reorg(Statement& statement);
Outcome Restore(Statement& statement);
Outcome ShowProperties(Statement& statement);
Outcome ShowTables(Statement& statement);
Outcome ShowViews(Statement& statement);
Outcome Truncate(Statement& statement);
Outcome Update(Statement& statement);
Outcome Vacuum(Statement& statement);

}  // namespace silt::statements
