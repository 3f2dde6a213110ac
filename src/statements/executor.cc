#include "statements/executor.h"

#include <chrono>
#include <thread>

#include "base/ids.h"
#include "base/log.h"
#include "base/strings.h"
#include "engine/sql/quote.h"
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

Outcome RefuseTransaction(Statement& statement) {
  if (statement.settings().ignores_transactions &&
      !statement.Previous().IsAny({"ROLLBACK", "ABORT"})) {
    return {};
  }
  throw Error(
      "each statement is a commit of its own, so there are no transactions to begin or end. "
      "To undo a statement, use RESTORE.");
}

Outcome RefuseInstall(Statement& /*statement*/) {
  throw Error("silt never downloads code, so it installs no DuckDB extension");
}

Outcome IgnoreIndex(Statement& /*statement*/) {
  Warn(
      "a Delta table has no indexes, so this statement does nothing. For filters to skip more "
      "files, sort them with OPTIMIZE ... ZORDER BY, or with a model's clustered_by.");
  return {};
}

struct Form {
  std::string_view phrase;
  Outcome (*run)(Statement&);
};

constexpr auto kForms = std::to_array<Form>({
    {"ALTER TABLE", Alter},
    {"ALTER VIEW", AlterView},
    {"COMMENT ON", Comment},
    {"CREATE SCHEMA", CreateSchema},
    {"CREATE VIEW", CreateView},
    {"CREATE OR REPLACE VIEW", CreateOrReplaceView},
    {"DROP SCHEMA", DropSchema},
    {"DROP VIEW", DropView},
    {"SHOW VIEWS", ShowViews},
    {"CREATE TABLE", Create},
    {"CREATE INDEX", IgnoreIndex},
    {"CREATE UNIQUE INDEX", IgnoreIndex},
    {"CREATE OR REPLACE TABLE", CreateOrReplace},
    {"REPLACE TABLE", CreateOrReplace},
    {"DELETE FROM", Delete},
    {"DROP TABLE", Drop},
    {"INSERT", Insert},
    {"MERGE", Merge},
    {"OPTIMIZE", Optimize},
    {"REORG TABLE", Reorg},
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
});

// `name` is SQL.
bool IsAttached(Statement& statement, const std::string& name) {
  return statement.session().QueryInteger(fmt::format(
             "SELECT count(*) FROM duckdb_databases() WHERE type = 'duckdb' AND NOT internal AND "
             "lower(database_name) = lower({})",
             name)) > 0;
}

// Whether the statement's target is a temporary table or one of an attached database, which DuckDB
// looks after.
bool IsForDuckDb(Statement& statement, const Form& form) {
  if (form.run == IgnoreIndex) {
    while (!statement.AtEnd() && !statement.Accept("ON")) {
      statement.Next();
    }
  }
  for (const char* keyword : {"OR REPLACE", "OR IGNORE", "INTO", "OVERWRITE", "TABLE", "COLUMN",
                              "IF EXISTS", "IF NOT EXISTS"}) {
    statement.Accept(keyword);
  }
  const std::string first = Lower(statement.Peek().Value());
  const bool is_qualified = statement.Peek(1).Is(".");
  if (!is_qualified && statement.settings().temporary_tables.contains(first)) {
    return true;
  }
  const bool names_table = form.run != RefuseInstall && form.run != RefuseTransaction &&
                           form.run != SetRetentionCheck && statement.Peek().IsName();
  return statement.settings().has_attached && names_table &&
         (IsAttached(statement, "current_database()") ||
          (is_qualified && IsAttached(statement, engine::QuoteText(first))));
}

// The warehouse stores only tables and views, so macros, types and sequences last for the session.
std::string ForDuckDb(Statement& statement) {
  std::string sql(statement.sql());
  statement.settings().has_attached |= statement.Peek().IsAny({"ATTACH", "USE"});
  // Any name could be a schema of the warehouse, which DuckDB would prefer.
  if (statement.Sees("USE") && statement.Peek(1).IsName() && !statement.Peek(2).Is(".") &&
      IsAttached(statement, engine::QuoteText(statement.Peek(1).Value()))) {
    return fmt::format("USE {}.main", engine::QuoteName(statement.Peek(1).Value()));
  }
  if (statement.Accept("CREATE OR REPLACE") || statement.Accept("CREATE")) {
    if (statement.Peek().IsAny({"MACRO", "FUNCTION", "TYPE", "SEQUENCE"})) {
      sql.insert(statement.Peek().offset, "TEMP ");
    } else if ((statement.Accept("TEMP") || statement.Accept("TEMPORARY")) &&
               (statement.Accept("TABLE") || statement.Accept("VIEW"))) {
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
    if (Statement ahead = statement; IsForDuckDb(ahead, form)) {
      if ((form.run == Drop || form.run == DropView) && !ahead.Peek(1).Is(".")) {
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

Outcome Executor::Execute(std::string_view statement) {
  constexpr int kTries = 20;
  for (int attempt = 1;; ++attempt) {
    try {
      return RunOnce(Statement(session_, settings_, statement));
    } catch (const lake::ConflictError&) {
      if (attempt == kTries) {
        throw;
      }
      // At random, so that writers that collided do not do so again.
      std::this_thread::sleep_for(std::chrono::milliseconds(RandomBits() % (20ULL * attempt)));
    }
  }
}

}  // namespace silt::statements
