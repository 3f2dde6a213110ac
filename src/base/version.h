#pragma once

namespace silt {

inline constexpr const char* kVersion = "0.1.0";

}  // namespace silt
