#pragma once

#include <optional>
#include <string>

#include "engine/session.h"

// A copy of a warehouse has the names of the original's replication slots, and must leave those
// alone. So the warehouse notes where it lies.
namespace silt::sources::databases {

std::string SlotsFolder(engine::Session& session);
// What the names of the warehouse's slots are made from. It is empty until it has a home.
std::string SlotsId(engine::Session& session);

// Where the original lies, if the warehouse is or may be a copy.
std::optional<std::string> OriginalWarehouse(engine::Session& session);
// Throws if there is an original.
void RefuseCopy(engine::Session& session);
// Notes where the warehouse lies now. A copy is refused, unless it `may_part` with the original's
// slots, and then gets names of its own.
void SettleSlotHome(engine::Session& session, bool may_part);

}  // namespace silt::sources::databases
