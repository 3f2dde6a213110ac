#pragma once

#include "run/pipeline.h"

namespace silt::run {

// The marks that mean something to a person, or null if there are none.
Json SummarizeProgress(const Step& step, const table::Progress& progress);

// Whether a source's marks, or their summary, have a high-water mark that is neither a number nor a
// time, and so may be personal.
bool HasTextMark(const Json& marks);

}  // namespace silt::run
