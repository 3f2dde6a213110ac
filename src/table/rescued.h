#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "engine/engine.h"

// Values that are NULL because they did not fit their columns.
namespace silt::table {

// Where a source keeps them.
inline constexpr const char* kRescuedColumn = "_rescued_data";

struct RescuedValue {
  std::string column;
  std::string examples;  // Of kRescuedColumn.
  std::string remedy;
};

// Computes something of the rows that it is given, and holds the result.
using Derivation = std::function<engine::Relation(const std::string& rows)>;

// A column of `rows` with a rescued value on which the result of `derive` depends. That is found by
// putting other values in its place, so it does not matter how the query reaches it. For a column
// that is `named` in the result's expression, it is enough that the result is NULL.
std::optional<RescuedValue> FindRescued(engine::Engine& engine, const delta::Schema& columns,
                                        const std::string& rows, const Derivation& derive,
                                        const std::vector<std::string>& named = {});

// Throws if one of `keys`, a list of expressions, depends on one, since such rows would be merged.
void RefuseRescuedKeys(engine::Engine& engine, const std::string& keys,
                       const delta::Schema& columns, const std::string& rows);

}  // namespace silt::table
