#pragma once

#include "storage/objects/client.h"

namespace silt::storage::objects {

// Whether a lease with this text is in force.
bool IsHeld(const std::string& text);

// A lock that expires unless its holder keeps renewing it. Null if another process holds it.
std::unique_ptr<Lock> TryLease(Client& client, const std::string& key);

}  // namespace silt::storage::objects
