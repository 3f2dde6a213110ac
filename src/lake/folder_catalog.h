#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "lake/catalog.h"

namespace silt::lake {

inline constexpr size_t kMostNameParts = 3;

// Whether a part of a table's name can be the name of a folder.
bool IsFolderName(std::string_view part);

// The catalog in which the table a.b lies in the folder a/b below `root`.
std::unique_ptr<Catalog> MakeFolderCatalog(storage::Storage& storage, std::string root,
                                           std::unique_ptr<Format> format);

}  // namespace silt::lake
