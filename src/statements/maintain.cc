// OPTIMIZE, REORG, VACUUM and RESTORE.

#include "base/clock.h"
#include "base/log.h"
#include "base/strings.h"
#include "base/units.h"
#include "lake/properties.h"
#include "statements/statement.h"
#include "table/optimize.h"
#include "table/progress.h"
#include "table/restore.h"
#include "table/vacuum.h"

namespace silt::statements {
namespace {

int64_t ReadRetentionMillis(Statement& statement, const lake::Metadata& metadata) {
  const int64_t configured_ms = lake::Number(metadata, lake::property::kFileRetention);
  if (!statement.Accept("RETAIN")) {
    return configured_ms;
  }
  const auto asked_ms = ParseDurationMillis(statement.Until({"DRY"}));
  if (!asked_ms) {
    throw Error("RETAIN takes a time such as 168 HOURS");
  }
  if (*asked_ms < configured_ms && statement.settings().checks_retention) {
    const auto hours = [](int64_t time_ms) {
      return static_cast<double>(time_ms) / kMillisPerHour;
    };
    throw Error(
        "a retention of {} hours is shorter than the table's {} hours, and could delete files "
        "that running queries or time travel need. If you are sure, lower the table property {}, "
        "or first SET spark.databricks.delta.retentionDurationCheck.enabled = false.",
        hours(*asked_ms), hours(configured_ms), lake::property::kFileRetention);
  }
  return *asked_ms;
}

Outcome CommitRewrite(table::Change& change, lake::Operation operation) {
  if (!change.empty()) {
    change.Commit(std::move(operation));
  }
  const lake::Commit& changes = change.transaction().changes();
  return Summary({{"num_files_added", std::ssize(changes.adds)},
                  {"num_files_removed", std::ssize(changes.removes)}});
}

}  // namespace

Outcome Optimize(Statement& statement) {
  table::Change change(statement.session(), statement.ExistingTable());
  const bool is_full = !change.metadata().clustering_columns.empty() && statement.Accept("FULL");
  const auto condition = statement.OptionalWhere({"ZORDER"});
  std::vector<std::vector<std::string>> zorder_by;
  Json shown = Json::array();
  if (statement.Accept("ZORDER BY")) {
    const bool is_enclosed = statement.Accept("(");
    do {
      shown.push_back(Join(zorder_by.emplace_back(statement.DottedName()), "."));
    } while (statement.Accept(","));
    if (is_enclosed) {
      statement.Expect(")");
    }
  }
  statement.ExpectEnd();
  table::Optimize(change, condition, zorder_by, is_full);
  lake::Operation operation{"OPTIMIZE", PredicateParameter(condition)};
  operation.parameters["zOrderBy"] = ToText(shown);
  return CommitRewrite(change, std::move(operation));
}

Outcome Reorg(Statement& statement) {
  table::Change change(statement.session(), statement.ExistingTable());
  const auto condition = statement.OptionalWhere({"APPLY"});
  statement.Expect("APPLY ( PURGE )");
  statement.ExpectEnd();
  table::RewriteSoftDeleted(change, condition);
  lake::Operation operation{"REORG", PredicateParameter(condition)};
  operation.parameters["applyPurge"] = "true";
  return CommitRewrite(change, std::move(operation));
}

Outcome Vacuum(Statement& statement) {
  const lake::SnapshotPtr latest = statement.warehouse().Require(statement.TableName());
  const int64_t retention_ms = ReadRetentionMillis(statement, latest->metadata());
  const bool is_dry_run = statement.Accept("DRY RUN");
  statement.ExpectEnd();
  const std::vector<std::string> garbage =
      table::FindGarbage(statement.session(), latest, retention_ms, is_dry_run);
  if (is_dry_run) {
    Json rows = Json::array();
    for (const std::string& path : garbage) {
      rows.push_back({{"path", path}});
    }
    return {engine::RowsQuery({{"path", {schema::TypeId::kString}}}, rows)};
  }
  table::DeleteFiles(statement.session().storage(), garbage);
  return Summary({{"num_deleted_files", std::ssize(garbage)}});
}

Outcome Restore(Statement& statement) {
  statement.Accept("TABLE");
  table::Change change(statement.session(), statement.ExistingTable());
  statement.Accept("TO");
  if (!statement.Sees("VERSION AS OF") && !statement.Sees("TIMESTAMP AS OF")) {
    statement.FailExpecting("VERSION AS OF or TIMESTAMP AS OF");
  }
  const lake::SnapshotPtr target = ReadVersion(statement, change.base());
  statement.ExpectEnd();
  const table::RestoreCounts counts = table::Restore(change, target);
  if (table::ProgressId(*target) != table::ProgressId(*change.base())) {
    Warn(
        "the table's model keeps its progress, so it will not load the rows taken back again. "
        "silt rewind restores both.");
  }
  table::CommitRestore(change, *target,
                       {.name = "RESTORE",
                        .parameters = {{"version", std::to_string(target->version())}},
                        .metrics = {{"numRestoredFiles", counts.restored_files},
                                    {"restoredFilesSize", counts.restored_bytes},
                                    {"numRemovedFiles", counts.removed_files},
                                    {"removedFilesSize", counts.removed_bytes}}});
  return Summary(
      {{"num_removed_files", counts.removed_files}, {"num_restored_files", counts.restored_files}});
}

}  // namespace silt::statements
