#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "table/garbage.h"

namespace silt::table {

// The files below the table for VACUUM to delete: those that no version of the last `retention_ms`
// needs, and that no model has yet to read. A file that no commit ever named may belong to a write
// in progress, so it must also be an hour old. See WithDerivedFiles for `is_dry_run`.
std::vector<std::string> FindGarbage(engine::Session& session, const lake::SnapshotPtr& latest,
                                     int64_t retention_ms, bool is_dry_run);

}  // namespace silt::table
