#include "statements/session.h"

#include <chrono>
#include <thread>

#include "base/ids.h"
#include "base/strings.h"
#include "statements/statement.h"

namespace silt::statements {
namespace {

Outcome SetRetentionCheck(Statement& statement) {
  statement.Expect("=");
  const std::string value = statement.Next().Value();
  if (!ContainsIgnoreCase({"true", "false"}, value)) {
    throw Error("retentionDurationCheck.enabled must be true or false, not {}", value);
  }
  statement.ExpectEnd();
  statement.settings().checks_retention = EqualsIgnoreCase(value, "true");
  return {};
}

Outcome RefuseTransaction(Statement& /*statement*/) {
  throw Error(
      "each statement is a commit of its own, so there are no transactions to begin or end. "
      "To undo a statement, use RESTORE.");
}

Outcome RefuseInstall(Statement& /*statement*/) {
  throw Error("silt never downloads code, so it installs no DuckDB extension");
}

struct Form {
  std::string_view phrase;
  Outcome (*run)(Statement&);
};

constexpr std::array<Form, 25> kForms = {{
    {"ALTER TABLE", Alter},
    {"CREATE TABLE", Create},
    {"CREATE OR REPLACE TABLE", CreateOrReplace},
    {"REPLACE TABLE", CreateOrReplace},
    {"DELETE FROM", Delete},
    {"DROP TABLE", Drop},
    {"INSERT", Insert},
    {"MERGE", Merge},
    {"OPTIMIZE", Optimize},
    {"RESTORE", Restore},
    {"SHOW TABLES", ShowTables},
    {"SHOW ALL TABLES", ShowTables},
    {"SHOW TBLPROPERTIES", ShowProperties},
    {"TRUNCATE", Truncate},
    {"UPDATE EXTENSIONS", RefuseInstall},
    {"UPDATE", Update},
    {"VACUUM", Vacuum},
    {"SET spark . databricks . delta . retentionDurationCheck . enabled", SetRetentionCheck},
    {"BEGIN", RefuseTransaction},
    {"START TRANSACTION", RefuseTransaction},
    {"COMMIT", RefuseTransaction},
    {"ROLLBACK", RefuseTransaction},
    {"ABORT", RefuseTransaction},
    {"INSTALL", RefuseInstall},
    {"FORCE INSTALL", RefuseInstall},
}};

// Whether the statement's target is a table that CREATE TEMP TABLE made, which DuckDB looks after.
bool TargetsTemporaryTable(Statement& statement) {
  for (const char* keyword : {"INTO", "TABLE", "IF EXISTS"}) {
    statement.Accept(keyword);
  }
  return !statement.Peek(1).Is(".") &&
         statement.settings().temporary_tables.contains(Lower(statement.Peek().Value()));
}

// The warehouse stores only tables, so macros, types and sequences last for the session.
std::string ForDuckDb(Statement& statement) {
  std::string sql(statement.sql());
  if (statement.Accept("CREATE OR REPLACE") || statement.Accept("CREATE")) {
    if (statement.Peek().IsAny({"MACRO", "FUNCTION", "TYPE", "SEQUENCE"})) {
      sql.insert(statement.Peek().offset, "TEMP ");
    } else if (statement.Accept("TEMP TABLE") || statement.Accept("TEMPORARY TABLE")) {
      statement.Accept("IF NOT EXISTS");
      statement.settings().temporary_tables.insert(Lower(statement.Name()));
    }
  }
  return sql;
}

Outcome RunOnce(Statement statement) {
  statement.warehouse().Refresh();
  statement.ReadPrefix();
  for (const Form& form : kForms) {
    if (!statement.Accept(form.phrase)) {
      continue;
    }
    if (Statement ahead = statement; TargetsTemporaryTable(ahead)) {
      if (form.run == Drop) {
        statement.settings().temporary_tables.erase(Lower(ahead.Name()));
      }
      return {.query = std::string(statement.sql())};
    }
    if (statement.has_prefix() && form.run != Insert && form.run != Merge) {
      statement.Fail("WITH can stand before INSERT and MERGE only. Use a subquery.");
    }
    return form.run(statement);
  }
  return {.query = ForDuckDb(statement)};
}

}  // namespace

Outcome Session::Execute(std::string_view statement) {
  constexpr int kTries = 20;
  for (int attempt = 1;; ++attempt) {
    try {
      return RunOnce(Statement(engine_, settings_, statement));
    } catch (const delta::ConflictError&) {
      if (attempt == kTries) {
        throw;
      }
      // At random, so that writers that collided do not do so again.
      std::this_thread::sleep_for(std::chrono::milliseconds(RandomBits() % (20ULL * attempt)));
    }
  }
}

}  // namespace silt::statements
