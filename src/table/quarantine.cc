#include "table/quarantine.h"

#include "table/constraints.h"
#include "table/edit.h"
#include "table/progress.h"
#include "table/upkeep.h"

namespace silt::table {

void Quarantine(const Change& change, const std::optional<std::string>& query, bool starts_over) {
  using delta::TypeId;
  constexpr const char* kAppId = "silt-quarantine";
  engine::Engine& engine = change.engine();
  const delta::Log log(change.log().storage(), change.log().codec(),
                       change.log().root() + std::string(kQuarantineSuffix));
  const int64_t batch = NextBatch(change);
  Change side(engine, log);
  if (!side.base()) {
    side.ReplaceAll({.schema = {{"reason", {TypeId::kString}},
                                {"record", {TypeId::kString}},
                                {"file_path", {TypeId::kString}},
                                {"line", {TypeId::kLong}},
                                {"batch", {TypeId::kLong}},
                                {"rejected_at", {TypeId::kTimestamp}}}});
  } else if (starts_over) {
    side.ReplaceAll(side.metadata());
  } else if (side.base()->TransactionVersion(kAppId) >= batch) {
    DeleteWhere(side, "quarantine", fmt::format("batch >= {}", batch));
  }
  int64_t rows = 0;
  if (query) {
    const std::string stamped =
        fmt::format("SELECT *, {} AS batch, now() AS rejected_at FROM ({})", batch, *query);
    rows = side.Append(
        {.inserted = {RowsByName(engine, side.schema(), engine.Describe(stamped), stamped)}});
  }
  if (!side.empty()) {
    side.transaction().SetAppVersion(kAppId, batch);
    side.Commit({.name = "WRITE", .metrics = {{"numOutputRows", rows}}});
    CompactIfDue(engine, log, {});
  }
}

}  // namespace silt::table
