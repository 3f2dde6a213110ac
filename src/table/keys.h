#pragma once

#include <string>
#include <vector>

#include "engine/engine.h"

// Declared keys, under which NULL equals NULL.
namespace silt::table {

// A join condition between `stored` and `wanted`, which are aliases. `wanted_rows` is what the
// second stands for. It uses "=" where those rows hold no NULL, since only that prunes files.
std::string KeyCondition(engine::Engine& engine, const std::vector<std::string>& keys,
                         std::string_view stored, std::string_view wanted,
                         const std::string& wanted_rows);

// Throws if a key of `rows` is NULL only because its value was moved to _rescued_data, since all
// such rows would count as one.
void RefuseRescuedKeys(engine::Engine& engine, const std::vector<std::string>& keys,
                       const delta::Schema& columns, const std::string& rows);

// The columns under an alias, separated by commas.
std::string QualifiedNames(std::string_view alias, const std::vector<std::string>& names);

}  // namespace silt::table
