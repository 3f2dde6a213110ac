#pragma once

#include "run/pipeline.h"

namespace silt::run {

// The marks that mean something to a person, or null if there are none.
Json SummarizeProgress(const Step& step, const table::Progress& progress);

}  // namespace silt::run
