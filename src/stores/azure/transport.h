#pragma once

#include <azure/core/http/transport.hpp>
#include <memory>

#include "storage/objects/bucket.h"

namespace silt::storage::objects {

// Sends the SDK's requests with libcurl. When a reply is lost, the SDK's own transport sends the
// request again without its body, and then stalls. It also cannot tell a stall from a long
// transfer.
std::shared_ptr<Azure::Core::Http::HttpTransport> MakeTransport(const BucketAddress& address);

}  // namespace silt::storage::objects
