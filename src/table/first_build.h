#pragma once

#include <vector>

#include "engine/session.h"

// A first build that is interrupted leaves rows in the folder of a table that does not exist yet.
namespace silt::table {

// Whether the table has no commit, though silt has written files for it.
bool HasUnfinishedFirstBuild(const lake::TablePtr& table);

// Deletes those files, and no others. The build must not be under way.
void DiscardFirstBuild(engine::Session& session, const lake::TablePtr& table);

// All such tables of the warehouse, whether a model or a statement has begun them.
std::vector<engine::TableName> ListUnfinishedFirstBuilds(engine::Session& session);

}  // namespace silt::table
