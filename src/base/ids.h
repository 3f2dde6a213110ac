#pragma once

#include <array>
#include <cstdint>
#include <string>

namespace silt {

// From the operating system, so that racing processes never draw the same.
uint64_t RandomBits();

using Uuid = std::array<uint8_t, 16>;

Uuid RandomUuid();
std::string FormatUuid(const Uuid& uuid);
inline std::string NewId() {
  return FormatUuid(RandomUuid());
}

}  // namespace silt
