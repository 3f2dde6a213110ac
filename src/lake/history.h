#pragma once

#include <cstdint>
#include <optional>

#include "lake/table.h"

// Questions about a table's commits.
namespace silt::lake {

// The time, in milliseconds, of the oldest commit after `version` that is still kept.
std::optional<int64_t> TimeOfCommitAfter(const Snapshot& latest, int64_t version);

// The version that was current at `micros`. Throws if the time lies before the oldest commit kept.
int64_t VersionAtOrBefore(const Snapshot& latest, int64_t micros);
// The same, for time travel: as in Spark, it also throws for a time after the newest commit.
int64_t VersionAt(const Snapshot& latest, int64_t micros);
// The first version made at or after `micros`, which may be the next to come.
int64_t VersionAtOrAfter(const Snapshot& latest, int64_t micros);

// Whether the commit `later` does more than rearrange files and set properties. Those between it
// and `earlier` must not have.
bool ChangesRowsOrColumns(const Table& table, int64_t earlier, int64_t later);
// The last version up to which no commit after `version` has done so.
int64_t LastVersionWithSameRows(const Snapshot& latest, int64_t version);

}  // namespace silt::lake
