#pragma once

#include <string>
#include <string_view>

#include "duckdb.hpp"
#include "storage/storage.h"

namespace silt::engine {

// DuckDB reads and writes paths with this prefix through silt's storage, and takes them literally.
inline constexpr std::string_view kStorageScheme = "silt://";

inline std::string ThroughStorage(std::string_view path) {
  return std::string(kStorageScheme).append(path);
}

duckdb::unique_ptr<duckdb::FileSystem> MakeStorageFileSystem(storage::Storage& storage);

}  // namespace silt::engine
