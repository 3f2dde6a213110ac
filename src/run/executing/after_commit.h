#pragma once

#include "run/workspace.h"

namespace silt::run {

// Runs the statements that follow the model's query. Throws PlacedError.
void RunStatements(Workspace& workspace, const Step& step, const project::Bindings& bindings);

// Runs them for the commit that has this progress, unless they are known to have run for it. So
// they run at least once, also if a run is killed after its commit.
void RunOwedStatements(Workspace& workspace, const Step& step, const table::Progress& progress);

// The version of the model's table that its own statements have left, or -1 if they have not run.
int64_t VersionAfterStatements(Workspace& workspace, const Step& step,
                               const table::Progress& progress);

// For a commit that only gives the model's record a new id: the statements are as done for the new
// one as they were for the old. To be called before that commit; the result is to be called after.
std::function<void(const lake::Snapshot& committed)> CarryStatementsOver(Workspace& workspace,
                                                                         const Step& step,
                                                                         int64_t progress_id);

// Takes deletion vectors out of the table's protocol if the project has switched them off.
void SettleDeletionVectors(Workspace& workspace, const Step& step);

// Makes the table's Iceberg metadata and its entries in catalogs what the project asks for, if a
// crash, a failure or a new setting has left them otherwise. That may take a commit.
void SettlePublication(Workspace& workspace, const Step& step);

}  // namespace silt::run
