#pragma once

#include "duckdb/main/extension/extension_loader.hpp"
#include "engine/client.h"

namespace silt::engine {

// silt's own scalar functions.
void RegisterScalarFunctions(duckdb::ExtensionLoader& loader);

// See Session::LookUpFunction.
FunctionFacts DescribeFunction(Client& client, const std::string& name);

}  // namespace silt::engine
