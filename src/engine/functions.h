#pragma once

#include "duckdb/main/extension/extension_loader.hpp"
#include "engine/database.h"

namespace silt::engine {

// silt's own scalar functions.
void RegisterScalarFunctions(duckdb::ExtensionLoader& loader);

// See Engine::LookUpFunction.
FunctionFacts DescribeFunction(Database& database, const std::string& name);

}  // namespace silt::engine
