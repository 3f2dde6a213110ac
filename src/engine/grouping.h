#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace silt::engine {

// How a query groups the rows of one table. Expressions are SQL over that table under `alias`, and
// over whatever is joined to it. Its columns stand in lower case and without the alias.
struct Grouping {
  struct Key {
    std::string sql;
    std::set<std::string>
        functions;  // Under GROUP BY ALL, an aggregate among these makes it no key.
  };

  std::string alias;
  std::vector<Key> keys;
  std::vector<std::string> filters;  // The parts of its WHERE, sorted.
};

// Of the first SELECT that groups and has `table` in its own FROM, unless it has several grouping
// sets. Leaves out what names any of `ignored`. `columns` are the table's, which hide aliases.
std::optional<Grouping> FindGrouping(std::string_view query, std::string_view table,
                                     const std::vector<std::string>& columns,
                                     const std::vector<std::string>& ignored);

}  // namespace silt::engine
