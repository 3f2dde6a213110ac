#pragma once

#include <string>
#include <string_view>

#include "engine/session.h"

// Constraints, generated columns and defaults are stored in the table as Spark SQL.
namespace silt::table {

// The expression over `columns` in DuckDB's SQL. Throws, naming `purpose`, if it uses anything
// whose meaning in DuckDB is not known to be Spark's.
std::string FromSparkSql(engine::Session& session, const schema::Schema& columns,
                         std::string_view expression, std::string_view purpose);

// A user's expression with its names and strings quoted as Spark quotes them.
std::string ToSparkSql(std::string_view expression);

// Whether the Spark expression names the column.
bool Mentions(std::string_view expression, std::string_view column);

}  // namespace silt::table
