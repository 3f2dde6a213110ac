#include "table/log_upkeep.h"

#include "base/log.h"
#include "lake/table.h"
#include "table/progress.h"
#include "table/rebuild.h"
#include "table/sweep.h"

namespace silt::table {

void MaintainLog(engine::Session& session, const lake::SnapshotPtr& snapshot) {
  const lake::TablePtr& table = snapshot->table();
  try {
    const lake::SnapshotPtr checkpointed = snapshot->CheckpointIfDue();
    if (checkpointed) {
      session.warehouse().Pin(checkpointed);
    }
    const lake::SnapshotPtr& latest = checkpointed ? checkpointed : snapshot;
    // A staged rebuild needs its first version, and its progress records lie among the table's.
    if (IsStaged(*table)) {
      return;
    }
    const auto oldest_needed = [&] {
      return session.warehouse().FindVersionsInUse(table).Oldest(
          OldestToTellChanges(table, snapshot->version()));
    };
    Sweep sweep(session, latest);
    const auto before_expiry = [&](int64_t first, int64_t kept_from) {
      if (sweep.is_allowed()) {
        sweep.NoteExpiring(first, kept_from);
      }
    };
    if (latest->ExpireHistory(oldest_needed, before_expiry) && sweep.is_allowed()) {
      sweep.Run();
    }
  } catch (const std::exception& error) {
    Warn(fmt::format("the commit stands, but the log of {} could not be tidied: {}", table->root(),
                     error.what()));
  }
}

}  // namespace silt::table
