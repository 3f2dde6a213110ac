#pragma once

#include <memory>

#include "run/workspace.h"

namespace silt::run {

// Keeps the rows of `feed` that the model's query turns away for want of a match in another table.
// When such a table has changed, those that now match are offered again, before any new rows.
std::unique_ptr<sources::Feed> WithWaitingRows(Workspace& workspace, const Step& step,
                                               const sources::FeedRequest& request,
                                               std::unique_ptr<sources::Feed> feed);

}  // namespace silt::run
