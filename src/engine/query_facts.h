#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "engine/warehouse.h"

// What DuckDB's parser can tell of a query without opening a database.
namespace silt::engine {

struct TableUse {
  TableName name;
  int line = 1;
};

struct QueryFacts {
  // Leaves out common table expressions.
  std::vector<TableUse> tables;
  // Paths and patterns that are given to functions such as read_csv, or stand in FROM.
  std::vector<std::string> files;
  // Whether it also reads something that only running it would show.
  bool has_hidden_input = false;
  // The same for queries that differ only in comments, spacing and the case of keywords.
  std::string normal_form;
};

// Throws SqlError unless `query` is one query.
QueryFacts AnalyzeQuery(std::string_view query);

// The query with these columns added to its outermost SELECT lists. Throws SqlError if that would
// change its rows.
std::string AddOutputColumns(std::string_view query, const std::vector<std::string>& names);

}  // namespace silt::engine
