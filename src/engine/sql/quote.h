#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "schema/types.h"

// The only way by which names, values and types enter SQL.
namespace silt::engine {

std::string QuoteName(std::string_view name);
std::string QuoteText(std::string_view text);
// "alias"."name"
std::string QuoteColumn(std::string_view alias, std::string_view name);
// The quoted names, separated by commas.
std::string QuoteNames(const std::vector<std::string>& names);
// A user's query or expression in parentheses, which a comment on its last line cannot swallow.
std::string Enclose(std::string_view sql);

// "a"."b"
std::string QuoteTable(const std::vector<std::string>& parts);
// A TIMESTAMP literal.
std::string QuoteTime(int64_t micros);

// DuckDB's spelling of the type.
std::string SqlType(const schema::DataType& type);
std::string Cast(std::string_view expression, const schema::DataType& type);

}  // namespace silt::engine
