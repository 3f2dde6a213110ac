#pragma once

#include "duckdb/main/config.hpp"

namespace silt::engine {

// Keeps the optimizer of DuckDB 1.5.1 from steps that give wrong results.
void MendOptimizer(duckdb::DBConfig& config);

}  // namespace silt::engine
