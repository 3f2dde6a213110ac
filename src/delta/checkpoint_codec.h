#pragma once

#include <memory>

#include "delta/log.h"
#include "engine/database.h"

namespace silt::delta {

// Uses connections of its own, so it may be called while a query is being bound.
std::unique_ptr<CheckpointCodec> MakeCheckpointCodec(engine::Database& database);

}  // namespace silt::delta
