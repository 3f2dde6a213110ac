#pragma once

#include <string_view>

namespace silt {

// Tells the user, on standard error, of something that went wrong without failing the command.
void Warn(std::string_view message);

}  // namespace silt
