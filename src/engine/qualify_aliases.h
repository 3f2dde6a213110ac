#pragma once

#include "duckdb/planner/logical_operator.hpp"

namespace silt::engine {

// In a subquery's QUALIFY, DuckDB takes a bare name for a column of the query around it or of a
// table to its left, even where the subquery has an output of that name. This puts the output in
// its place in a plan that was just bound, and throws where it cannot.
void PreferAliasesInQualify(duckdb::LogicalOperator& step);

}  // namespace silt::engine
