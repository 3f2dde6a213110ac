#pragma once

#include <optional>

#include "duckdb/common/types/column/column_data_collection.hpp"

namespace silt::engine {

// The Parquet writer gives up on a column's dictionary only after a fifth of each row group, which
// takes a fifth of its time where values are mostly distinct. This gives a lower limit under which
// the columns of rows like these that would get a dictionary still do, if there is one.
std::optional<int64_t> LowerDictionaryLimit(const duckdb::ColumnDataCollection& row_group);

}  // namespace silt::engine
