#include "table/quarantine.h"

#include "table/constraints.h"
#include "table/edit.h"
#include "table/progress.h"
#include "table/upkeep.h"

namespace silt::table {
namespace {

// Its version is the last batch that wrote, negated while the earlier batches' rows are yet to go.
constexpr const char* kQuarantineAppId = "silt-quarantine";

delta::Log QuarantineOf(const delta::Log& log) {
  return {log.storage(), log.codec(), log.root() + std::string(kQuarantineSuffix)};
}

// Asked after the quarantine table was opened, so that a run that writes there later conflicts.
int64_t LastCommittedBatch(const delta::Log& log) {
  const auto version = log.ListTail().LatestVersion();
  return version ? BatchAt(log, *version) : 0;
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

}  // namespace

void Quarantine(const Change& change, const Rejections& rejections) {
  using delta::TypeId;
  engine::Engine& engine = change.engine();
  const int64_t batch = NextBatch(change);
  Change side(engine, QuarantineOf(change.log()));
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
  const bool skips_repeats = rejections.may_repeat && !rejections.starts_over;
  int64_t rows = 0;
  for (std::string query : rejections.queries) {
    const engine::Relation earlier = skips_repeats ? side.Rows() : engine::Relation();
    if (skips_repeats) {
      query = fmt::format(
          "SELECT reason, record FROM ({}) EXCEPT ALL SELECT reason, record FROM {} WHERE batch < "
          "{}",
          query, earlier.sql(), batch);
    }
    query = fmt::format("SELECT *, {} AS batch, now() AS rejected_at FROM ({})", batch, query);
    rows += side.Append(
        {.inserted = {RowsByName(engine, side.schema(), engine.Describe(query), query)}});
  }
  const bool voids_rows = rejections.starts_over && side.base() && !side.base()->files().empty();
  if (side.empty() && !voids_rows) {
    return;
  }
  if (LastCommittedBatch(change.log()) >= batch) {
    throw delta::ConflictError("another run has moved {} on meanwhile", change.log().root());
  }
  side.transaction().SetAppVersion(kQuarantineAppId, voids_rows ? -batch : batch);
  side.Commit({.name = "WRITE", .metrics = {{"numOutputRows", rows}}});
  CompactIfDue(engine, side.log(), {});
}

void SettleQuarantine(engine::Engine& engine, const delta::Log& log, int64_t batch) {
  const delta::Log side_log = QuarantineOf(log);
  const auto version = side_log.ListTail().LatestVersion();
  const int64_t mark =
      version ? side_log.TransactionVersion(kQuarantineAppId, *version).value_or(0) : 0;
  if (mark >= 0 && mark <= batch) {
    return;
  }
  Change side(engine, side_log);
  DeleteVoidRows(side, LastCommittedBatch(log));
  if (!side.empty()) {
    side.Commit({.name = "DELETE"});
  }
}

void RewindQuarantine(engine::Engine& engine, const delta::Log& log, int64_t batch) {
  Change side(engine, QuarantineOf(log));
  const int64_t rows =
      side.base() ? DeleteWhere(side, "quarantine", fmt::format("batch > {}", batch)) : 0;
  if (rows > 0) {
    side.Commit({.name = "DELETE", .metrics = {{"numDeletedRows", rows}}});
  }
}

}  // namespace silt::table
