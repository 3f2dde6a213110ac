#pragma once

#include "storage/objects/client.h"

namespace silt::storage::objects {

// Reads fail if the object is replaced meanwhile.
std::unique_ptr<ReadableFile> OpenObject(Client& client, const std::string& key);
// The object appears whole, when it is finished.
std::unique_ptr<WritableFile> CreateObject(Client& client, const std::string& key);

}  // namespace silt::storage::objects
