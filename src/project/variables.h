#pragma once

#include <string>
#include <string_view>

#include "project/config.h"

namespace silt::project {

// What @source becomes until a batch gives it rows.
inline constexpr std::string_view kSourcePlaceholder = "__silt_source.source";

// Replaces @name by the variable's value as a literal, and @{name} by its text, in a string or a
// name. Values are quoted, so they never become SQL. Lines stay where they are. Throws
// engine::SqlError.
std::string ExpandVariables(std::string_view text, const Config& config);

}  // namespace silt::project
