#pragma once

#include <optional>
#include <string>

#include "duckdb.hpp"
#include "schema/column_mapping.h"
#include "schema/statistics.h"

// Between Delta's types and values and DuckDB's.
namespace silt::engine {

// With `mapping`, struct fields get their physical names.
duckdb::LogicalType ToDuckDbType(const schema::DataType& type,
                                 schema::ColumnMapping mapping = schema::ColumnMapping::kNone);
// The Delta type that holds every value of `type`. What Delta has no type for becomes text.
schema::DataType ToDeltaType(const duckdb::LogicalType& type);

// The value that the action gives for the column. It gives none for a column that is stored in the
// file, which may differ from file to file if the table was partitioned anew.
std::optional<duckdb::Value> PartitionValue(const schema::DataFile& file,
                                            const schema::Field& column,
                                            schema::ColumnMapping mapping);

// A bound at or beyond `value` as statistics spell it, if they can.
std::optional<schema::Bound> ToBound(const duckdb::Value& value, bool is_upper,
                                     bool has_micros = false);

}  // namespace silt::engine
