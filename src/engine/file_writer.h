#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "duckdb/main/extension/extension_loader.hpp"
#include "engine/database.h"

namespace silt::engine {

void RegisterFileWriter(Database& database, duckdb::ExtensionLoader& loader);

// `copy` must run COPY (query) TO followed by the text that it is given.
std::vector<delta::FileAction> WriteParquetFiles(Database& database, const WriteSpec& spec,
                                                 const std::function<void(std::string_view)>& copy);

}  // namespace silt::engine
