#pragma once

#include <memory>

#include "sources/kinesis/position.h"
#include "sources/messages/reader.h"

namespace silt::sources::kinesis {

// The fields of _metadata that the reader sets.
schema::Schema MetadataFields();

// It reads several shards at once, each after its parents and within its limits. `keep_alive` lives
// as long as the reader.
std::unique_ptr<messages::Reader> OpenReader(const Options& options,
                                             const messages::ReaderRequest& request,
                                             std::shared_ptr<void> keep_alive);

}  // namespace silt::sources::kinesis
