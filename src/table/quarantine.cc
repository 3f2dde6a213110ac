#include "table/quarantine.h"

#include "engine/sql/quote.h"
#include "lake/history.h"
#include "table/changes.h"
#include "table/constraints.h"
#include "table/edit.h"
#include "table/progress.h"
#include "table/rebuild.h"
#include "table/restore.h"
#include "table/upkeep.h"

namespace silt::table {
namespace {

lake::TablePtr QuarantineOf(const engine::Session& session, const lake::TablePtr& table) {
  return session.warehouse().TableAt(table->root() + std::string(kQuarantineSuffix));
}

// Asked after the quarantine table was opened, so that a run that writes there later conflicts.
int64_t LastCommittedBatch(const lake::TablePtr& table) {
  const auto version = table->LatestVersion();
  return version ? BatchAt(table, *version) : 0;
}

// Leaves the rows of the batches that count.
void DeleteVoidRows(Change& side, int64_t committed) {
  const int64_t mark = side.base()->TransactionVersion(kQuarantineAppId).value_or(0);
  if (mark < 0 || mark > committed) {
    const int64_t first = -mark <= committed ? -mark : 0;
    DeleteWhere(side, "quarantine", fmt::format("batch NOT BETWEEN {} AND {}", first, committed));
    side.transaction().SetAppVersion(kQuarantineAppId, committed);
  }
}

// Brings back the rows that it had after that batch, since a rebuild may have taken them away.
// Returns false if no version that far back is left.
bool RestoreAsOf(Change& side, int64_t batch) {
  try {
    for (int64_t version = side.base()->version(); version >= 0; --version) {
      const int64_t mark = side.table()->TransactionVersion(kQuarantineAppId, version).value_or(0);
      if (mark >= 0 && mark <= batch) {
        if (version < side.base()->version()) {
          const lake::SnapshotPtr earlier = side.table()->At(version);
          RequireFiles(engine::ScanSpec::Of(earlier));
          Restore(side, earlier);
        }
        return true;
      }
    }
  } catch (const lake::HistoryGoneError&) {
    return false;
  }
  return false;
}

// Input that gives no columns makes no table to record its progress in, so each run reads it again.
// Returns whether this is such a batch, and an earlier one has stored all that it rejects.
bool IsStoredAlready(const Change& change, Change& side, const Rejections& rejections) {
  if (change.base() || !change.empty() || !side.has_rows() || rejections.queries.size() != 1 ||
      IsStaged(*change.table())) {
    return false;
  }
  engine::Session& session = change.session();
  const std::string& query = rejections.queries[0];
  const engine::Relation stored = side.Rows();
  return session.QueryInteger(fmt::format(
             "SELECT count(*) FROM (FROM ({}) EXCEPT ALL SELECT {} FROM {})", query,
             engine::QuoteNames(schema::FieldNames(session.Describe(query))), stored.sql())) == 0;
}

}  // namespace

void Quarantine(const Change& change, const Rejections& rejections) {
  using schema::TypeId;
  engine::Session& session = change.session();
  const int64_t batch = NextBatch(change);
  Change side(session, QuarantineOf(session, change.table()));
  if (IsStoredAlready(change, side, rejections)) {
    return;
  }
  if (side.base()) {
    DeleteVoidRows(side, batch - 1);
  } else if (rejections.is_lazy && rejections.queries.empty()) {
    return;
  } else {
    side.ReplaceAll({.schema = {{"reason", {TypeId::kString}},
                                {"record", {TypeId::kString}},
                                {"file_path", {TypeId::kString}},
                                {"line", {TypeId::kLong}},
                                {"batch", {TypeId::kLong}},
                                {"rejected_at", {TypeId::kTimestamp}}}});
  }
  const bool is_staged = IsStaged(*change.table());
  const bool skips_repeats = rejections.may_repeat && !rejections.starts_over;
  int64_t rows = 0;
  for (std::string query : rejections.queries) {
    const engine::Relation earlier = skips_repeats ? side.Rows() : engine::Relation();
    if (skips_repeats) {
      query = fmt::format(
          "SELECT reason, record FROM ({}) EXCEPT ALL SELECT reason, record FROM {} WHERE batch "
          "BETWEEN {} AND {}",
          query, earlier.sql(), is_staged ? FirstBatchOf(*change.table()) : 0, batch - 1);
    }
    query = fmt::format("SELECT *, {} AS batch, now() AS rejected_at FROM ({})", batch, query);
    rows += side.Append(
        {.inserted = {RowsByName(session, side.schema(), session.Describe(query), query)}});
  }
  const bool voids_rows =
      rejections.starts_over && !is_staged && side.base() && !side.base()->files().empty();
  if (side.empty() && !voids_rows) {
    return;
  }
  const lake::TablePtr published = session.warehouse().TableAt(change.table()->root());
  if (LastCommittedBatch(change.table()) >= batch ||
      (is_staged && LastCommittedBatch(published) >= FirstBatchOf(*change.table()))) {
    throw lake::ConflictError("another run has moved {} on meanwhile", change.table()->root());
  }
  side.transaction().SetAppVersion(kQuarantineAppId, voids_rows ? -batch : batch);
  side.Commit({.name = "WRITE", .metrics = {{"numOutputRows", rows}}});
  CompactIfDue(session, side.table(), {});
}

void RetireQuarantine(engine::Session& session, const lake::TablePtr& staged) {
  Change side(session, QuarantineOf(session, staged));
  if (side.has_rows()) {
    side.transaction().SetAppVersion(kQuarantineAppId, -FirstBatchOf(*staged));
    side.Commit({.name = "WRITE", .metrics = {{"numOutputRows", 0}}});
  }
}

void SettleQuarantine(engine::Session& session, const lake::TablePtr& table, int64_t batch) {
  const lake::TablePtr side_table = QuarantineOf(session, table);
  const auto version = side_table->LatestVersion();
  const int64_t mark =
      version ? side_table->TransactionVersion(kQuarantineAppId, *version).value_or(0) : 0;
  if (mark >= 0 && mark <= batch) {
    return;
  }
  Change side(session, side_table);
  DeleteVoidRows(side, LastCommittedBatch(table));
  if (!side.empty()) {
    side.Commit({.name = "DELETE"});
  }
}

void RewindQuarantine(engine::Session& session, const lake::TablePtr& table, int64_t batch) {
  Change side(session, QuarantineOf(session, table));
  if (!side.base()) {
    return;
  }
  const char* operation = "RESTORE";
  if (!RestoreAsOf(side, batch)) {
    operation = "DELETE";
    DeleteWhere(side, "quarantine", fmt::format("batch > {}", batch));
  }
  if (!side.empty()) {
    side.transaction().SetAppVersion(kQuarantineAppId, LastCommittedBatch(table));
    side.Commit({.name = operation});
  }
}

}  // namespace silt::table
