#pragma once

#include "duckdb/common/multi_file/multi_file_data.hpp"
#include "engine/scan/scan_spec.h"

// Fits the columns of a Parquet file to those of its table.
namespace silt::engine {

using FileColumn = duckdb::MultiFileColumnDefinition;

// In a data file's other fields: by their physical names, columns that are not NULL if it lacks
// them.
inline constexpr const char* kRequiredColumnsField = "requiredColumns";

// Null if the file lacks the field.
const FileColumn* FindStored(const schema::Field& field, const duckdb::vector<FileColumn>& stored,
                             schema::ColumnMapping mapping);

// Describes `field` so that DuckDB's matching by name finds `stored`, or else reads NULL.
FileColumn Fitted(const schema::Field& field, const FileColumn* stored, const ScanSpec& spec);

}  // namespace silt::engine
