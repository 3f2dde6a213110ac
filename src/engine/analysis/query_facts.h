#pragma once

#include <optional>
#include <set>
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

// One side of a comparison, with casts taken off.
struct Operand {
  std::string column;        // Its name, if the operand is only a column.
  std::string cast;          // The outermost type that it was cast to, in upper case.
  bool reads_clock = false;  // And no column.
  std::string truncated_to;  // The unit, if it is a call of date_trunc.
};

// In a WHERE, `left` is less than `right`, or equal to it if that is allowed. BETWEEN gives two.
struct Comparison {
  Operand left;
  Operand right;
  bool allows_less = false;
  bool allows_equal = false;
  int line = 1;
};

// An output of some SELECT of the query that has an alias, also by REPLACE or RENAME.
struct NamedOutput {
  std::string name;
  Operand value;
  int clock_calls = 0;
  int line = 1;
  std::vector<std::string> columns;  // Those that it reads.
  std::vector<TableName> tables;     // In the FROM of its SELECT.
};

// An operation whose result for a row depends on other rows.
struct Gathering {
  std::string what;  // As in "GROUP BY" or "max()".
  std::vector<TableName> tables;
  int line = 1;
};

struct QueryFacts {
  // Leaves out common table expressions.
  std::vector<TableUse> tables;
  // Paths and patterns that are given to functions such as read_csv, or stand in FROM.
  std::vector<std::string> files;
  // Whether it also reads something that only running it would show.
  bool has_hidden_input = false;
  // In lower case. The second are those in FROM of which silt knows nothing.
  std::set<std::string> functions;
  std::set<std::string> table_functions;
  // The first of now() and its kin, and of random() and its kin.
  std::optional<std::string> clock;
  bool reads_time_of_day = false;  // As opposed to only the date.
  std::optional<std::string> randomness;

  // Whether it has a WHERE, HAVING, QUALIFY or join.
  bool filters_rows = false;
  std::vector<Comparison> comparisons;
  int clock_calls = 0;
  std::vector<NamedOutput> outputs;
  std::vector<Gathering> gatherings;
  // The same for queries that differ only in comments, spacing and the case of keywords.
  std::string normal_form;

  // Takes in what another query reads and calls, as if on `line` if that is given.
  void Include(const QueryFacts& other, std::optional<int> line);
};

// Throws SqlError unless `query` is one query.
QueryFacts AnalyzeQuery(std::string_view query);
// For a CREATE MACRO statement. Gives its name too.
QueryFacts AnalyzeMacro(std::string_view statement, std::string& name);

// The query with these columns added to its outermost SELECT lists. Throws SqlError if that would
// change its rows.
std::string AddOutputColumns(std::string_view query, const std::vector<std::string>& names);

}  // namespace silt::engine
