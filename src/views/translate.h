#pragma once

#include <string_view>

#include "views/plan.h"

namespace silt::views {

// The plan of a query that binds, over the tables as the warehouse has them pinned. It is made from
// the parsed query, which unlike the optimized one holds for every version of them. Throws
// Underivable.
Plan Translate(engine::Session& session, std::string_view query);

}  // namespace silt::views
