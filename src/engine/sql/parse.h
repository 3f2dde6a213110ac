#pragma once

#include <functional>
#include <string>

#include "base/strings.h"
#include "duckdb/parser/expression/columnref_expression.hpp"
#include "duckdb/parser/expression/function_expression.hpp"
#include "duckdb/parser/parsed_data/create_macro_info.hpp"
#include "duckdb/parser/parser.hpp"
#include "duckdb/parser/statement/select_statement.hpp"

// DuckDB's parser, with its failures as SqlErrors. The SQL must have been through ToDuckDbSql.
namespace silt::engine {

// It reads SQL as the engine does, without opening DuckDB.
duckdb::Parser NewParser();

inline const std::string& Spelled(const duckdb::Identifier& name) {
  return name.GetIdentifierName();
}
inline std::vector<std::string> Spelled(const std::vector<duckdb::Identifier>& names) {
  std::vector<std::string> spelled;
  spelled.reserve(names.size());
  for (const duckdb::Identifier& name : names) {
    spelled.push_back(Spelled(name));
  }
  return spelled;
}
// In lower case.
inline std::string CalledName(const duckdb::ParsedExpression& call) {
  return Lower(Spelled(call.Cast<duckdb::FunctionExpression>().FunctionName()));
}
// Without its qualifiers.
inline const std::string& ColumnName(const duckdb::ParsedExpression& column) {
  return Spelled(column.Cast<duckdb::ColumnRefExpression>().GetColumnName());
}
inline duckdb::unique_ptr<duckdb::ParsedExpression> ColumnNamed(const std::string& name) {
  return duckdb::make_uniq<duckdb::ColumnRefExpression>(duckdb::Identifier(name));
}

// Throws unless `sql` is one query.
duckdb::unique_ptr<duckdb::SelectStatement> ParseOneQuery(const std::string& sql);
// Throws unless `sql` is one CREATE MACRO.
duckdb::unique_ptr<duckdb::CreateMacroInfo> ParseMacro(const std::string& sql);

}  // namespace silt::engine
