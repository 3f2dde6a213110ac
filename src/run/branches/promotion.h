#pragma once

#include <optional>
#include <string>
#include <vector>

#include "run/workspace.h"

// Makes a branch's tables the warehouse's, or gives the warehouse those back that it had before.
// The workspace must have no branch of its own.
namespace silt::run {

struct PromotedModel {
  std::string model;
  std::string outcome;             // As in "promoted".
  std::optional<int64_t> version;  // Of its commit, if it has one.

  Json ToJson() const {
    return {{"model", model}, {"outcome", outcome}, {"version", OrNull(version)}};
  }
};

// Is asked, before anything is locked or written, with the names of the models. It throws to
// refuse.
using Confirmation = std::function<void(const std::vector<std::string>& models)>;

// Throws, having changed nothing, unless the branch has been built from the project as it is now,
// and each of its models has succeeded. The branch is gone afterwards.
std::vector<PromotedModel> Promote(Workspace& workspace, const std::string& branch,
                                   const Confirmation& confirm);

// For the last promotion of that branch. A table that this has created stays.
std::vector<PromotedModel> UndoPromotion(Workspace& workspace, const std::string& branch,
                                         const Confirmation& confirm);

// Commits what a promotion that was killed has left undone. If that fails it warns, and sessions
// go on seeing none of that promotion.
void FinishPromotions(Workspace& workspace);

}  // namespace silt::run
