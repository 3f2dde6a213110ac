#pragma once

#include <optional>
#include <string>

#include "sources/databases/client.h"

// A table's rows can change with its definition, which moves no cursor and writes no row to a log.
namespace silt::sources::databases {

// Adds the table's columns, storage and facts to a source's marks.
void SaveShape(const Origin& origin, Json& marks);

// How a table differs from the shape in a source's marks, in the columns that are read.
struct ShapeChange {
  // `target` is the model's table.
  ShapeChange(const Json& marks, const Origin& origin, engine::Session& session,
              const lake::TablePtr& target);

  // Why rows may have changed with it, unless it is known to be harmless.
  std::optional<std::string> cause;
  std::vector<std::string> added;
  // Those of the added columns whose name the model's table has from an earlier one.
  std::vector<std::string> revived;
  std::vector<std::string> dropped;
  // Whether a column has a type that may not hold its earlier values.
  bool is_retyped = false;
};

// Whether all values of `old` read the same in `now`.
bool IsSameOrWider(const schema::DataType& old, const schema::DataType& now);

}  // namespace silt::sources::databases
