#pragma once

#include <string_view>

namespace silt::testing {

// Hands the bytes to the parser of that name. It may refuse them with a silt::Error. Any other
// exception is let through, since it would reach a user without place or remedy.
void Fuzz(std::string_view target, std::string_view bytes);

}  // namespace silt::testing
