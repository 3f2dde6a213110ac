#pragma once

#include <string_view>

namespace silt::project {

// Whether the condition of an @IF holds. It may have literals, comparisons, IN, IS NULL, AND, OR
// and NOT. It is worked out here, so that reading a project need not open DuckDB. Throws
// engine::SqlError.
bool IsTrue(std::string_view condition);

}  // namespace silt::project
