#pragma once

#include "base/json.h"
#include "project/config.h"

namespace silt::monitor {

// Sends the alerts, an array, as one message. Throws Error, whose message has no secret.
void Deliver(const project::Config& config, const project::AlertTarget& target, const Json& alerts);

}  // namespace silt::monitor
