#include "table/log_upkeep.h"

#include <algorithm>

#include "base/clock.h"
#include "base/log.h"
#include "base/units.h"
#include "delta/checkpoint.h"
#include "delta/properties.h"
#include "table/progress.h"

namespace silt::table {

void MaintainLog(engine::Engine& engine, const delta::SnapshotPtr& snapshot) {
  const delta::Log& log = snapshot->log();
  try {
    if (!delta::IsCheckpointDue(*snapshot)) {
      return;
    }
    engine.warehouse().Pin(delta::WriteCheckpoint(snapshot));
    const auto oldest_needed = [&] {
      return engine.warehouse().OldestVersionInUse(log).value_or(snapshot->version());
    };
    if (delta::CleanLog(*snapshot, oldest_needed)) {
      const int64_t retention_ms =
          delta::Number(snapshot->metadata(), delta::property::kLogRetention);
      for (const auto& path :
           StaleProgressFiles(*snapshot, NowMillis() - std::max(retention_ms, kMillisPerHour))) {
        log.storage().Remove(path);
      }
    }
  } catch (const std::exception& error) {
    Warn(fmt::format("the commit stands, but the log of {} could not be tidied: {}", log.root(),
                     error.what()));
  }
}

}  // namespace silt::table
