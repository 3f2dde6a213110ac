#pragma once

#include <memory>

#include "run/workspace.h"

namespace silt::run {

// For a Python model: for each batch of `feed`, the rows that its function gives. The function's
// state goes into the batch's progress.
std::unique_ptr<sources::Feed> ThroughFunction(Workspace& workspace, const Step& step,
                                               const sources::FeedRequest& request,
                                               std::unique_ptr<sources::Feed> feed);

}  // namespace silt::run
