#pragma once

#include "duckdb.hpp"

namespace silt::engine {

// Lets DuckDB attach the warehouse as a catalog of type kCatalogName. The catalog is for reading:
// silt's own statements do the writing.
void RegisterCatalog(duckdb::DatabaseInstance& instance);

}  // namespace silt::engine
