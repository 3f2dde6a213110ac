#pragma once

#include "duckdb/main/config.hpp"
#include "duckdb/main/extension/extension_loader.hpp"

namespace silt::engine {

// Keeps DuckDB from plans that it is known to get wrong. tests/program/test_duckdb_faults.py shows
// each fault in DuckDB alone, and so tells when a new release has fixed it.
void InstallWorkarounds(duckdb::DBConfig& config, duckdb::ExtensionLoader& loader);

// Lets the temporary tables that are filled while the result lives spill in full. DuckDB otherwise
// holds some small segments for each row group in memory. This makes small, wide tables dearer.
[[nodiscard]] std::shared_ptr<void> UseWholeBlocks(duckdb::DatabaseInstance& instance);

}  // namespace silt::engine
