#include "table/quarantine.h"

#include "table/constraints.h"
#include "table/edit.h"
#include "table/progress.h"
#include "table/upkeep.h"

namespace silt::table {
namespace {

delta::Log QuarantineOf(const Change& change) {
  return {change.log().storage(), change.log().codec(),
          change.log().root() + std::string(kQuarantineSuffix)};
}

}  // namespace

void Quarantine(const Change& change, const Rejections& rejections) {
  using delta::TypeId;
  constexpr const char* kAppId = "silt-quarantine";
  engine::Engine& engine = change.engine();
  const int64_t batch = NextBatch(change);
  Change side(engine, QuarantineOf(change));
  if (!side.base()) {
    side.ReplaceAll({.schema = {{"reason", {TypeId::kString}},
                                {"record", {TypeId::kString}},
                                {"file_path", {TypeId::kString}},
                                {"line", {TypeId::kLong}},
                                {"batch", {TypeId::kLong}},
                                {"rejected_at", {TypeId::kTimestamp}}}});
  } else if (rejections.starts_over) {
    side.ReplaceAll(side.metadata());
  } else if (side.base()->TransactionVersion(kAppId) >= batch) {
    DeleteWhere(side, "quarantine", fmt::format("batch >= {}", batch));
  }
  int64_t rows = 0;
  for (std::string query : rejections.queries) {
    const engine::Relation earlier = rejections.may_repeat ? side.Rows() : engine::Relation();
    if (rejections.may_repeat) {
      query = fmt::format(
          "SELECT reason, record FROM ({}) EXCEPT ALL SELECT reason, record FROM {} WHERE batch < "
          "{}",
          query, earlier.sql(), batch);
    }
    query = fmt::format("SELECT *, {} AS batch, now() AS rejected_at FROM ({})", batch, query);
    rows += side.Append(
        {.inserted = {RowsByName(engine, side.schema(), engine.Describe(query), query)}});
  }
  if (!side.empty()) {
    side.transaction().SetAppVersion(kAppId, batch);
    side.Commit({.name = "WRITE", .metrics = {{"numOutputRows", rows}}});
    CompactIfDue(engine, side.log(), {});
  }
}

void RewindQuarantine(const Change& change, int64_t batch) {
  Change side(change.engine(), QuarantineOf(change));
  const int64_t rows =
      side.base() ? DeleteWhere(side, "quarantine", fmt::format("batch > {}", batch)) : 0;
  if (rows > 0) {
    side.Commit({.name = "DELETE", .metrics = {{"numDeletedRows", rows}}});
  }
}

}  // namespace silt::table
