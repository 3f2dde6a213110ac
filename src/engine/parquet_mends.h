#pragma once

#include "duckdb/planner/logical_operator.hpp"

// Keeps DuckDB 1.5.1 from those uses of a Parquet file's metadata that give wrong results.
namespace silt::engine {

// It answers min() and max() of text from statistics that it has cut to 8 bytes. For a plan that is
// not optimized yet.
void HideTextStatistics(duckdb::LogicalOperator& step, bool hides);

// It looks up a BLOB in a Bloom filter by its escaped text, and does not find -0.0 by 0.0, so it
// skips their rows. It only does so for an equality. For an optimized plan.
void AvoidBloomFilters(duckdb::LogicalOperator& step);

}  // namespace silt::engine
