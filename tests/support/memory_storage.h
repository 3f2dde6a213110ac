#pragma once

#include <memory>

#include "storage/storage.h"

namespace silt::testing {

// Storage whose files live in this process alone.
std::shared_ptr<storage::Storage> MakeMemoryStorage();

}  // namespace silt::testing
