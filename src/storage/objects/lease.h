#pragma once

#include "storage/objects/client.h"

namespace silt::storage::objects {

// A lock that expires unless its holder keeps renewing it. Null if another process holds it.
std::unique_ptr<Lock> TryLease(Client& client, const std::string& key);

}  // namespace silt::storage::objects
