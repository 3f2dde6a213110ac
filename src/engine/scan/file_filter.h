#pragma once

#include "duckdb.hpp"
#include "duckdb/planner/table_filter.hpp"
#include "duckdb/planner/table_filter_set.hpp"
#include "engine/scan/scan_spec.h"
#include "lake/transaction.h"

namespace silt::engine {

// A test of whether a file may hold a row that passes `filters`, by its partition values and
// statistics. It errs towards yes, and outlives the filters. Their keys index `column_ids`.
lake::ReadSet MakeFileFilter(duckdb::ClientContext& context, const ScanSpec& spec,
                             const duckdb::vector<duckdb::ColumnIndex>& column_ids,
                             const duckdb::TableFilterSet& filters);

// A filter for the column's ScanSpec::wanted_ranges, which only prunes. Null if it has none.
duckdb::unique_ptr<duckdb::TableFilter> MakeRangeFilter(const ScanSpec& spec,
                                                        const schema::Field& column);
// Whether a file may hold rows in those ranges.
lake::ReadSet MakeRangeTest(duckdb::ClientContext& context, const ScanSpec& spec);

}  // namespace silt::engine
