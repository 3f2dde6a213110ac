#pragma once

#include <map>
#include <optional>
#include <string>

#include "run/planning/selection.h"

namespace silt::run {

// What a branch must hold for the project as it is now, and the warehouse as it is now.
struct Membership {
  // Those that the branch has already and can go on with are cloned, and the others are not.
  BranchMembers members;
  // By engine::StoredName: why a model is not as the branch has it.
  std::map<std::string, std::string> differences;
};

// It writes nothing. The workspace's names must stand for the warehouse's own tables. `known` are
// the branch's members so far.
Membership FindMembership(Workspace& workspace, const Branch& branch, const BranchMembers& known,
                          const RunRequest& request);

// What would be lost for good if the model's table in the warehouse went back to the time of this
// progress record, and caught up from there.
std::optional<std::string> WhatGoingBackLoses(Workspace& workspace, const Step& step,
                                              int64_t progress_id);

}  // namespace silt::run
