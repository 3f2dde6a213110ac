#pragma once

#include "delta/column_mapping.h"
#include "duckdb/common/multi_file/multi_file_data.hpp"

// Fits the columns of a Parquet file to those of its table.
namespace silt::engine {

using FileColumn = duckdb::MultiFileColumnDefinition;

// Null if the file lacks the field.
const FileColumn* FindStored(const delta::Field& field, const duckdb::vector<FileColumn>& stored,
                             delta::ColumnMapping mapping);

// Describes `field` so that DuckDB's matching by name finds `stored`, or else reads NULL.
FileColumn Fitted(const delta::Field& field, const FileColumn* stored, const ScanSpec& spec);

}  // namespace silt::engine
