#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "engine/session.h"

// The SQL that silt adds to DuckDB's: the statements that write Delta tables, and table_changes.
namespace silt::statements {

// Defines table_changes and what DESCRIBE HISTORY and DESCRIBE DETAIL need.
void DefineFunctions(engine::Database& database);

// What remains to be done of a statement: a query whose rows are its result, if it has any.
struct Outcome {
  std::optional<std::string> query;
  // Whether the rows only count what the statement did.
  bool is_summary = false;
};

// What one statement leaves for the next.
struct Settings {
  bool checks_retention = true;
  // Whether BEGIN and COMMIT do nothing, for a tool that sends them by habit.
  bool ignores_transactions = false;
  std::set<std::string> temporary_tables;
  bool has_attached = false;  // Whether a name may be that of another database.
};

class Executor {
 public:
  explicit Executor(engine::Session& session, Settings settings = {})
      : session_(session), settings_(std::move(settings)) {}

  // Each statement that writes is one commit. One that loses to a concurrent commit is run again on
  // the new version. A statement of DuckDB's own is not run, but handed back.
  Outcome Execute(std::string_view statement);

 private:
  engine::Session& session_;
  Settings settings_;
};

}  // namespace silt::statements
