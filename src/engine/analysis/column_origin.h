#pragma once

#include <compare>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace silt::engine {

class Client;

// A column of a query's source, or a field within one.
struct SourceValue {
  // In lower case. kAnyElement stands for the elements of a list or the values of a map.
  std::vector<std::string> path;
  // Whether it is made into text or hashed in whatever type it has, so that the result depends on
  // that type.
  bool is_spelled = false;

  static constexpr const char* kAnyElement = "*";
  auto operator<=>(const SourceValue&) const = default;
};

// What one output of a query is made from.
struct ColumnOrigin {
  // These include the values by which it is looked up in other tables.
  std::set<SourceValue> values;
  bool is_looked_up = false;

  static ColumnOrigin Itself(const std::string& column) {
    ColumnOrigin origin;
    origin.values.insert(SourceValue{.path = {column}});
    return origin;
  }
};

// For each output. The source is the scan of a Relation named `source`. Empty for a query that has
// to run before it can be bound, as a PIVOT does.
std::vector<ColumnOrigin> TraceColumns(Client& client, std::string_view query);

// Which columns of Relations a query uses. Each is a pair of the Relation's name and the column's,
// in lower case.
struct QueryLineage {
  using Columns = std::set<std::pair<std::string, std::string>>;

  std::vector<Columns> outputs;  // Those whose values go into each output.
  Columns conditions;  // Those that decide which rows there are, as filters, joins and groups do.
};

// It has no outputs for a query that has to run before it can be bound.
QueryLineage TraceLineage(Client& client, std::string_view query);

}  // namespace silt::engine
