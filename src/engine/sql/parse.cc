#include "engine/sql/parse.h"

#include "base/strings.h"
#include "duckdb/parser/parser.hpp"
#include "duckdb/parser/statement/create_statement.hpp"
#include "duckdb/parser/statement/multi_statement.hpp"
#include "engine/sql/tokens.h"

namespace silt::engine {
namespace {

// Null unless there is just one.
duckdb::unique_ptr<duckdb::SQLStatement> ParseOneStatement(const std::string& sql) {
  auto parser = NewParser();
  try {
    parser.ParseQuery(sql);
  } catch (const std::exception& exception) {
    const duckdb::ErrorData error(exception);
    const auto position = error.ExtraInfo().find("position");
    const bool has_position = position != error.ExtraInfo().end();
    throw SqlError(error.RawMessage().substr(0, error.RawMessage().find("\nLINE ")), sql,
                   has_position ? ParseInteger(position->second).value_or(0) : 0);
  }
  return parser.statements.size() == 1 ? std::move(parser.statements[0]) : nullptr;
}

}  // namespace

duckdb::Parser NewParser() {
  auto options = duckdb::ParserOptions::Builtin();
  options.regex_match_operator_semantics = duckdb::RegexMatchOperatorSemantics::FULL;
  return duckdb::Parser(options);
}

duckdb::unique_ptr<duckdb::SelectStatement> ParseOneQuery(const std::string& sql) {
  auto statement = ParseOneStatement(sql);
  // A PIVOT comes with statements that find its columns.
  if (statement && statement->type == duckdb::StatementType::MULTI_STATEMENT) {
    statement = std::move(statement->Cast<duckdb::MultiStatement>().statements.back());
  }
  if (!statement || statement->type != duckdb::StatementType::SELECT_STATEMENT) {
    throw SqlError("expected one query, such as SELECT ... FROM ...", sql, 0);
  }
  return duckdb::unique_ptr_cast<duckdb::SQLStatement, duckdb::SelectStatement>(
      std::move(statement));
}

duckdb::unique_ptr<duckdb::CreateMacroInfo> ParseMacro(const std::string& sql) {
  const auto statement = ParseOneStatement(sql);
  if (statement && statement->type == duckdb::StatementType::CREATE_STATEMENT) {
    auto& info = statement->Cast<duckdb::CreateStatement>().info;
    if (info->type == duckdb::CatalogType::MACRO_ENTRY ||
        info->type == duckdb::CatalogType::TABLE_MACRO_ENTRY) {
      return duckdb::unique_ptr_cast<duckdb::CreateInfo, duckdb::CreateMacroInfo>(std::move(info));
    }
  }
  throw SqlError("expected a macro, such as CREATE MACRO cents(x) AS x * 100", sql, 0);
}

}  // namespace silt::engine
