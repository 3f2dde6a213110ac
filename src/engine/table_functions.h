#pragma once

#include "duckdb/main/extension/extension_loader.hpp"

namespace silt::engine {

class Database;

// Registers what Engine::DefineTableFunction was given.
void RegisterTableFunctions(Database& database, duckdb::ExtensionLoader& loader);

}  // namespace silt::engine
