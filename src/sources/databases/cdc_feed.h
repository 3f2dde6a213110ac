#pragma once

#include "sources/databases/change_log.h"
#include "sources/databases/options.h"

namespace silt::sources::databases {

LogMember MemberFor(const SourceTable& where, const Consumer& consumer);

// `where` and `consumer` must outlive the feed.
std::unique_ptr<Feed> OpenCdcFeed(const SourceTable& where, const Consumer& consumer,
                                  int64_t batch_bytes, const FeedRequest& request);

}  // namespace silt::sources::databases
