#pragma once

#include <optional>
#include <string>

#include "delta/column_mapping.h"
#include "delta/statistics.h"
#include "duckdb.hpp"

// Between Delta's types and values and DuckDB's.
namespace silt::engine {

// With `mapping`, struct fields get their physical names.
duckdb::LogicalType ToDuckDbType(const delta::DataType& type,
                                 delta::ColumnMapping mapping = delta::ColumnMapping::kNone);
// The Delta type that holds every value of `type`. What Delta has no type for becomes text.
delta::DataType ToDeltaType(const duckdb::LogicalType& type);

// The value that the action gives for the column. It gives none for a column that is stored in the
// file, which may differ from file to file if the table was partitioned anew.
std::optional<duckdb::Value> PartitionValue(const delta::FileAction& file,
                                            const delta::Field& column,
                                            delta::ColumnMapping mapping);

// A bound at or beyond `value` as statistics spell it, if they can.
std::optional<delta::Bound> ToBound(const duckdb::Value& value, bool is_upper);

}  // namespace silt::engine
