#pragma once

#include <string_view>

// What is known of DuckDB's functions by name alone, for work that must not open a database. Names
// are in lower case.
namespace silt::engine {

// Some of these are written without parentheses, and so parse as columns.
bool ReadsClock(std::string_view name);
bool IsRandom(std::string_view name);
// Knows the common ones only.
bool IsCommonAggregate(std::string_view name);
// A table function whose rows come from its arguments alone.
bool IsRowGenerator(std::string_view name);

}  // namespace silt::engine
