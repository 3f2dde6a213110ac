#pragma once

#include <cstdint>
#include <string>

#include "run/workspace.h"

namespace silt::run {

// The one stored model of that name. Throws UsageError.
const Step& StoredModel(Workspace& workspace, const std::string& name);

// Says so if the model has rows that starting over would not bring back.
std::optional<std::string> WhatRebuildLoses(Workspace& workspace, const Step& step);

// Gives the model the rows and the progress of that version, and returns the new version.
int64_t RewindModel(Workspace& workspace, const Step& step, int64_t version);

// Whether the project has no such model, but the warehouse has what one has left.
bool IsDeletedModel(Workspace& workspace, const std::string& name);
// Removes the model's tables and notes, and what its source has made. Returns what those were.
std::vector<std::string> DropModel(Workspace& workspace, const engine::TableName& model);

}  // namespace silt::run
