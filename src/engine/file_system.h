#pragma once

#include <string>
#include <string_view>

#include "duckdb.hpp"

namespace silt::engine {

class Database;

// DuckDB reads and writes paths with this prefix through silt's storage, and takes them literally.
inline constexpr std::string_view kStorageScheme = "silt://";

inline std::string ThroughStorage(std::string_view path) {
  return std::string(kStorageScheme).append(path);
}

duckdb::unique_ptr<duckdb::FileSystem> MakeStorageFileSystem(Database& database);

}  // namespace silt::engine
