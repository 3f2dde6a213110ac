#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "engine/session.h"

// Declared keys, under which NULL equals NULL.
namespace silt::table {

// A join condition between `stored` and `wanted`, which are aliases. `wanted_rows` is what the
// second stands for. It uses "=" where those rows hold no NULL, since only that prunes files.
std::string KeyCondition(engine::Session& session, const std::vector<std::string>& keys,
                         std::string_view stored, std::string_view wanted,
                         const std::string& wanted_rows);

// The same, where any key may be NULL.
std::string SameKey(const std::vector<std::string>& keys, std::string_view left,
                    std::string_view right);

// Told the name of a column that holds a NULL.
using OnNull = std::function<void(const std::string& name)>;
// Calls `on_null`, if it is set, for each of these columns of `rows` that does.
void ReportNulls(engine::Session& session, const std::vector<std::string>& names,
                 const std::string& rows, const OnNull& on_null);

// The columns under an alias, separated by commas.
std::string QualifiedNames(std::string_view alias, const std::vector<std::string>& names);

}  // namespace silt::table
