#include "table/log_upkeep.h"

#include <algorithm>

#include "base/clock.h"
#include "base/log.h"
#include "base/units.h"
#include "lake/properties.h"
#include "lake/table.h"
#include "table/progress.h"
#include "table/rebuild.h"
#include "table/vacuum.h"

namespace silt::table {

void MaintainLog(engine::Session& session, const lake::SnapshotPtr& snapshot) {
  const lake::TablePtr& table = snapshot->table();
  try {
    const lake::SnapshotPtr checkpointed = snapshot->CheckpointIfDue();
    if (!checkpointed) {
      return;
    }
    session.warehouse().Pin(checkpointed);
    // A staged rebuild needs its first version, and its progress records lie among the table's.
    if (IsStaged(*table)) {
      return;
    }
    const auto oldest_needed = [&] {
      return session.warehouse().OldestVersionInUse(table).value_or(snapshot->version());
    };
    if (snapshot->ExpireHistory(oldest_needed)) {
      const int64_t retention_ms =
          lake::Number(snapshot->metadata(), lake::property::kLogRetention);
      const int64_t cutoff_ms = NowMillis() - std::max(retention_ms, kMillisPerHour);
      for (const auto& path : WithIndexes(
               session, *table, StaleProgressFiles(*snapshot, cutoff_ms, oldest_needed()))) {
        table->storage().Remove(path);
      }
    }
  } catch (const std::exception& error) {
    Warn(fmt::format("the commit stands, but the log of {} could not be tidied: {}", table->root(),
                     error.what()));
  }
}

}  // namespace silt::table
