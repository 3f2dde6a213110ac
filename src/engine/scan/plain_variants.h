#pragma once

#include "duckdb/main/database.hpp"

// Spark and Databricks have written variants as structs of two byte strings, with nothing in the
// Parquet file to say what they are.
namespace silt::engine {

bool IsPlainVariant(const duckdb::LogicalType& type);

// Makes the cast of such a struct to VARIANT decode it.
void RegisterPlainVariants(duckdb::DatabaseInstance& database);

}  // namespace silt::engine
