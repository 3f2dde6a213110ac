#include "base/ids.h"

#include <fmt/format.h>
#include <unistd.h>

#include "base/error.h"

namespace silt {

uint64_t RandomBits() {
  uint64_t bits = 0;
  SILT_CHECK(getentropy(&bits, sizeof bits) == 0);
  return bits;
}

Uuid RandomUuid() {
  Uuid uuid;
  SILT_CHECK(getentropy(uuid.data(), uuid.size()) == 0);
  uuid[6] = (uuid[6] & 0x0FU) | 0x40U;
  uuid[8] = (uuid[8] & 0x3FU) | 0x80U;
  return uuid;
}

std::string FormatUuid(const Uuid& uuid) {
  std::string text;
  for (size_t i = 0; i < uuid.size(); ++i) {
    const bool starts_group = i == 4 || i == 6 || i == 8 || i == 10;
    text += fmt::format("{}{:02x}", starts_group ? "-" : "", uuid[i]);
  }
  return text;
}

}  // namespace silt
