#pragma once

#include <optional>
#include <string>
#include <vector>

#include "run/executing/runner.h"

// Running models in a workspace that has a branch.
namespace silt::run {

// Gives the branch the members that the project calls for, clones their tables, and runs those that
// the request selects. Throws BusyError if another command holds the branch.
std::vector<ModelResult> RunBranch(Workspace& workspace, const RunRequest& request,
                                   RunObserver& observer);

// Has the workspace see the branch as such a run would find it. It writes nothing, so a member that
// is yet to be cloned stands for the warehouse's table.
void AssumeMembers(Workspace& workspace, const RunRequest& request);

// Why the member's table must now start over, if it must. Throws, with what can be done instead, if
// that would lose rows and the user has not asked for it.
std::optional<std::string> RebuildOwed(Workspace& workspace, const Step& step);

// What RunStoredModel does, for a member.
void RunMember(Workspace& workspace, const Step& step, RunOptions options, ModelResult& result);

}  // namespace silt::run
