#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "duckdb/main/extension/extension_loader.hpp"
#include "engine/client.h"

namespace silt::engine {

void RegisterFileWriter(duckdb::ExtensionLoader& loader);

// `copy` must run COPY (query) TO followed by the text that it is given.
std::vector<schema::DataFile> WriteParquetFiles(Client& client, const WriteSpec& spec,
                                                const std::function<void(std::string_view)>& copy);

}  // namespace silt::engine
