#pragma once

#include "duckdb/planner/logical_operator.hpp"

namespace silt::engine {

// The TRY of DuckDB 1.5.1 gives other rows' values, or crashes, where only some rows reach it, as
// under a CASE. This puts a function in its place, which is handed just those rows.
void ReplaceTry(duckdb::LogicalOperator& plan);

}  // namespace silt::engine
