#pragma once

#include "engine/session.h"

namespace silt::table {

// Writes a checkpoint if one is due, and now and then deletes expired versions with their files.
// The commit before it stands whatever becomes of that, so a failure is only a warning.
void MaintainLog(engine::Session& session, const lake::SnapshotPtr& snapshot);

}  // namespace silt::table
