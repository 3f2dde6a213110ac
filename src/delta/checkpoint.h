#pragma once

#include <cstdint>

#include "delta/snapshot.h"

// Keeps a log quick to read and bounded in size.
namespace silt::delta {

bool IsCheckpointDue(const Snapshot& snapshot);

// Writes a classic checkpoint, and points _last_checkpoint at it. Returns the snapshot that rests
// on it, or null if another writer has written it first.
SnapshotPtr WriteCheckpoint(const Snapshot& snapshot, bool keeps_tombstones);

// Deletes the log's files that are older than its retention time, while keeping every version from
// the result of `oldest_needed` on readable. Returns whether it deleted any.
bool CleanLog(const Snapshot& snapshot, const std::function<int64_t()>& oldest_needed,
              const lake::BeforeExpiry& before_expiry);

// Deletes all of the log before the snapshot, which must rest on a checkpoint of its own, and what
// crashed writers have left there.
void TruncateLog(const Snapshot& snapshot);

}  // namespace silt::delta
