#pragma once

#include "run/pipeline.h"

namespace silt::run {

// Makes the model's kind and source. Throws UsageError if they do not go together, or if an option
// would have no effect with them.
Step MakeStep(project::Model model, const project::Connections& connections);

}  // namespace silt::run
