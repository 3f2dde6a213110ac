#pragma once

#include <string>
#include <vector>

#include "delta/log.h"

namespace silt::table {

// Reads each file that has a digest, and throws if one is not as it was written.
void CheckDigests(const delta::Log& log, const std::vector<delta::FileAction>& files);

}  // namespace silt::table
