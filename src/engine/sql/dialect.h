#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace silt::engine {

// The catalog through which DuckDB sees the warehouse.
inline constexpr const char* kCatalogName = "__silt";
// The table function that `DESCRIBE HISTORY t` and `DESCRIBE DETAIL t` become.
inline constexpr const char* kDescribeFunction = "silt_describe";

using TableTest = std::function<bool(const std::vector<std::string>& name)>;

// Respells what Delta Lake's SQL adds to queries, so that DuckDB's parser takes it: `names`,
// VERSION AS OF, TIMESTAMP AS OF, <=>, DESCRIBE HISTORY and DESCRIBE DETAIL. Lines stay where they
// are, and text that has been respelled does not change again.
//
// DuckDB takes the `a` of a.b.c or of temp.b for a database. So where `is_table` knows such a name,
// all but its last part become one schema of the warehouse's catalog.
std::string ToDuckDbSql(std::string_view sql, const TableTest& is_table = nullptr);

}  // namespace silt::engine
