#pragma once

#include <memory>

#include "sources/messages/options.h"
#include "sources/messages/reader.h"
#include "sources/messages/registry.h"

namespace silt::sources::messages {

// Cuts what the reader gives into batches. `registry` is null unless the options have one, and must
// live as long as the reader.
std::unique_ptr<Feed> MakeFeed(const Options& options, const FeedRequest& request,
                               std::unique_ptr<Reader> reader, Registry* registry);

// See Source::Sample.
std::optional<engine::Relation> SampleOf(const Options& options, engine::Session& session,
                                         const table::Progress& progress);

}  // namespace silt::sources::messages
