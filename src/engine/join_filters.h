#pragma once

#include "duckdb/main/config.hpp"

namespace silt::engine {

// DuckDB 1.5.1 hands a join's keys to a scan even below a LIMIT or a DISTINCT ON, which then choose
// among the wrong rows. This takes those filters back.
void FenceJoinFilters(duckdb::DBConfig& config);

}  // namespace silt::engine
