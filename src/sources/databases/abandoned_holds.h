#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "engine/session.h"
#include "project/config.h"

// A model that no longer follows Postgres's log, as when its file was deleted, still has a hold on
// the replication slot. The server would keep its log for ever.
namespace silt::sources::databases {

// Warns of each such hold, and lets it go a day after it was first found. `followers` are the
// project's models with source CDC, in lower case. Projects that share a warehouse are told apart
// by their names.
void ReleaseAbandonedHolds(engine::Session& session, const project::Config& project,
                           const std::set<std::string>& followers, int64_t now_micros);
// Notes that the model's holds belong to the project.
void ClaimHolds(engine::Session& session, const project::Config& project, const std::string& model);

bool HasHolds(engine::Session& session, const std::string& model);
// Lets them go at once. Returns what was removed from the servers.
std::vector<std::string> DropHolds(engine::Session& session, const project::Config& project,
                                   const std::string& model);

}  // namespace silt::sources::databases
