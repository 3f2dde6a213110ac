#pragma once

#include <map>
#include <string>
#include <vector>

#include "run/workspace.h"

// What the page shows of the run log.
namespace silt::web {

// One model's rows, oldest first. They live as long as the LoggedRuns that they come from.
using Runs = std::vector<const run::ModelResult*>;

std::map<std::string, Runs> RunsByModel(const run::LoggedRuns& log);

// How many rows the runs have rejected, when they last did, and how many in the last run that had
// any input.
Json RejectedRowsView(const Runs& runs);

// A page of the runs, in which repeats that did nothing are folded into one row. With it come the
// figures for the charts, the last load and recomputation, the rules and the schema changes.
Json RunsView(const run::Step& step, const Runs& runs, int64_t page_number);

}  // namespace silt::web
