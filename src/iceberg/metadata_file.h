#pragma once

#include <optional>
#include <string>

#include "base/json.h"
#include "storage/storage.h"

// The files that hold a table's metadata, and which of them is the present one.
namespace silt::iceberg {

inline constexpr const char* kVersionHintName = "version-hint.text";

bool IsMetadataName(std::string_view name);
// As a table without a catalog names them: v1.metadata.json, v2.metadata.json, and so on.
std::string NumberedMetadataName(int64_t number);
std::optional<int64_t> NumberOfMetadata(std::string_view name);

// In a table's metadata folder: the one that the hint leads to, or else that with the highest
// number. Throws if two have that.
std::optional<std::string> FindPresentMetadata(storage::Storage& storage,
                                               const std::string& folder);

// `bytes` may be compressed. Throws Unreadable, which names `location`.
Json ParseMetadata(std::string_view bytes, const std::string& location);

}  // namespace silt::iceberg
