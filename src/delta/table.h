#pragma once

#include "delta/log.h"

namespace silt::delta {

// The table that has this log.
lake::TablePtr MakeTable(Log log);

}  // namespace silt::delta
