#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace silt::engine {

// How a query groups the rows of one table. Expressions are SQL over that table under `alias`, and
// over whatever is joined to it.
struct Grouping {
  struct Part {
    std::string sql;
    std::string normal_form;  // The same whatever the case of its columns, and the alias.
    std::set<std::string>
        functions;  // Under GROUP BY ALL, an aggregate among these makes it no key.
  };

  std::string alias;
  std::vector<Part> keys;
  std::vector<Part> filters;  // Of its WHERE.
  // The WITH clauses in scope, outermost first, and its FROM if that joins.
  std::vector<std::string> withs;
  std::optional<std::string> joined;
};

// Of the first SELECT that groups and has `table` in its own FROM, unless it has several grouping
// sets. Leaves out what names any of `ignored`. `columns` are the table's, which hide aliases.
std::optional<Grouping> FindGrouping(std::string_view query, std::string_view table,
                                     const std::vector<std::string>& columns,
                                     const std::vector<std::string>& ignored);

}  // namespace silt::engine
