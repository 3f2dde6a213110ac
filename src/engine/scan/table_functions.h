#pragma once

#include "duckdb/main/extension/extension_loader.hpp"

namespace silt::engine {

class Database;

// Registers what Database::DefineTableFunction was given.
void RegisterTableFunctions(const Database& database, duckdb::ExtensionLoader& loader);

}  // namespace silt::engine
