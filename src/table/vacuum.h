#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "engine/session.h"

namespace silt::table {

// Begins the names of the folders in a table's own that another engine works in. While it does,
// they are tables too.
inline constexpr const char* kStagingPrefix = "silt-staged-";

// The files below the table that VACUUM would delete: those that no version of the last
// `retention_ms` needs, and that no model has yet to read. A file that no commit ever named may
// belong to a write in progress, so it must also be an hour old.
std::vector<std::string> FindGarbage(engine::Session& session, const lake::SnapshotPtr& latest,
                                     int64_t retention_ms);

// These files of the table, after the indexes that hold their values and so must go with them.
std::vector<std::string> WithIndexes(engine::Session& session, const lake::Table& table,
                                     std::vector<std::string> paths);

}  // namespace silt::table
