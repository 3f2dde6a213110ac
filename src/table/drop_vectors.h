#pragma once

#include "engine/session.h"

namespace silt::table {

// Makes the table one that readers without deletion vectors can read: switches those off, rewrites
// the files that have any, and takes the feature out of the protocol. History is kept. Returns
// false if the table does not have the feature. After a failure, it can be called again.
bool DropDeletionVectors(engine::Session& session, const lake::TablePtr& table);

}  // namespace silt::table
