#pragma once

#include <memory>

#include "delta/log.h"

namespace silt::engine {

class Database;

// Uses connections of its own, so it may be called while a query is being bound.
std::unique_ptr<delta::CheckpointCodec> MakeCheckpointCodec(Database& database);

}  // namespace silt::engine
