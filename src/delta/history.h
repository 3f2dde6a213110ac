#pragma once

#include <cstdint>
#include <map>

#include "delta/snapshot.h"

// When a table's commits were made.
namespace silt::delta {

// In milliseconds, by version, for the commits from `first` up to `latest` that the log still
// holds. They are in-commit timestamps where the table has them, else the times of the log's files,
// and they rise strictly.
std::map<int64_t, int64_t> CommitTimes(const Snapshot& latest, int64_t first = 0);

// That of the oldest commit after `version` that the log still holds.
std::optional<int64_t> TimeOfCommitAfter(const Snapshot& latest, int64_t version);

// The version that was current at `micros`. Throws if the time lies before the oldest commit kept.
int64_t VersionAtOrBefore(const Snapshot& latest, int64_t micros);
// The same, for time travel: as in Spark, it also throws for a time after the newest commit.
int64_t VersionAt(const Snapshot& latest, int64_t micros);
// The first version made at or after `micros`, which may be the next to come.
int64_t VersionAtOrAfter(const Snapshot& latest, int64_t micros);

}  // namespace silt::delta
