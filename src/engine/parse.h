#pragma once

#include <functional>
#include <string>

#include "duckdb/parser/parsed_data/create_macro_info.hpp"
#include "duckdb/parser/statement/select_statement.hpp"

// DuckDB's parser, with its failures as SqlErrors. The SQL must have been through ToDuckDbSql.
namespace silt::engine {

// Throws unless `sql` is one query.
duckdb::unique_ptr<duckdb::SelectStatement> ParseOneQuery(const std::string& sql);
// Throws unless `sql` is one CREATE MACRO.
duckdb::unique_ptr<duckdb::CreateMacroInfo> ParseMacro(const std::string& sql);

}  // namespace silt::engine
