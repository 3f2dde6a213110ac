#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "engine/engine.h"

// Declared keys, under which NULL equals NULL.
namespace silt::table {

// Where a source keeps the values that do not fit their columns.
inline constexpr const char* kRescuedColumn = "_rescued_data";

// A join condition between `stored` and `wanted`, which are aliases. `wanted_rows` is what the
// second stands for. It uses "=" where those rows hold no NULL, since only that prunes files.
std::string KeyCondition(engine::Engine& engine, const std::vector<std::string>& keys,
                         std::string_view stored, std::string_view wanted,
                         const std::string& wanted_rows);

// The same, where any key may be NULL.
std::string SameKey(const std::vector<std::string>& keys, std::string_view left,
                    std::string_view right);

// Told the name of a column that holds a NULL.
using OnNull = std::function<void(const std::string& name)>;
// Calls `on_null`, if it is set, for each of these columns of `rows` that does.
void ReportNulls(engine::Engine& engine, const std::vector<std::string>& names,
                 const std::string& rows, const OnNull& on_null);

struct RescuedValue {
  std::string column;     // As in a.b, if it is a field.
  std::string condition;  // Which rows have such a value.
  std::string excerpt;    // Of one row's kRescuedColumn.
};
// What a name stands for where a column and fields of structs bear it.
enum class Namesakes : uint8_t { kOutermost, kAll };
// Those of these columns or fields that are NULL in some of `rows` because a value did not fit.
std::vector<RescuedValue> FindRescued(engine::Engine& engine, const std::vector<std::string>& names,
                                      const delta::Schema& columns, const std::string& rows,
                                      Namesakes namesakes);
// Throws if there is one among the keys, since all such rows would count as one.
void RefuseRescuedKeys(engine::Engine& engine, const std::vector<std::string>& keys,
                       const delta::Schema& columns, const std::string& rows);

// The columns under an alias, separated by commas.
std::string QualifiedNames(std::string_view alias, const std::vector<std::string>& names);

}  // namespace silt::table
