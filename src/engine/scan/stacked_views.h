#pragma once

#include "duckdb/parser/statement/select_statement.hpp"
#include "engine/client.h"

namespace silt::engine {

// Parses the query of one of the warehouse's views. DuckDB plans a view anew for each use, which
// takes exponential time in a stack of views that each read those below twice. In such a stack the
// views become CTEs, each of which is planned once.
duckdb::unique_ptr<duckdb::SelectStatement> ParseView(Client& client, const std::string& query);

}  // namespace silt::engine
