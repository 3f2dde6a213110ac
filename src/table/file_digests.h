#pragma once

#include <string>
#include <vector>

#include "lake/table.h"

namespace silt::table {

// Reads each file that has a digest, and throws if one is not as it was written.
void CheckDigests(const lake::TablePtr& table, const std::vector<schema::DataFile>& files);

}  // namespace silt::table
