#pragma once

#include "project/model.h"

namespace silt::project {

// Fills in what the MODEL header says, but for `audits` and `depends_on`.
void ReadHeader(const Clause& header, Model& model);

}  // namespace silt::project
