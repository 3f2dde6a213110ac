#pragma once

#include "duckdb/common/file_system.hpp"

namespace silt::engine {

// Has the relative paths in users' SQL start at `folder`, whichever is the process's current one.
duckdb::unique_ptr<duckdb::FileSystem> MakeRelativeFileSystem(std::string folder);

}  // namespace silt::engine
