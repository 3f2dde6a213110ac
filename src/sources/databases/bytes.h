#pragma once

#include <cstdint>
#include <string_view>

#include "base/error.h"

namespace silt::sources::databases {

// Reads a message of a replication log from its start. Throws if it ends too soon.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  bool empty() const { return rest_.empty(); }
  std::string_view rest() const { return rest_; }

  std::string_view Take(size_t count) {
    if (count > rest_.size()) {
      throw Error("a message of the replication log is malformed");
    }
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  uint8_t Byte() { return Take(1)[0]; }

  uint64_t BigEndian(size_t count) {
    uint64_t value = 0;
    for (const unsigned char byte : Take(count)) {
      value = (value << 8U) | byte;
    }
    return value;
  }

  uint64_t LittleEndian(size_t count) {
    const std::string_view bytes = Take(count);
    uint64_t value = 0;
    for (size_t i = count; i-- > 0;) {
      value = (value << 8U) | static_cast<unsigned char>(bytes[i]);
    }
    return value;
  }

  // Up to a NUL, which is taken too.
  std::string_view Text() {
    const std::string_view text = Take(rest_.find('\0'));
    Take(1);
    return text;
  }

  // MySQL's integer of 1, 3, 4 or 9 bytes.
  uint64_t Packed() {
    const uint8_t first = Byte();
    return first < 252 ? first : LittleEndian(first == 254 ? 8 : first - 250);
  }

 private:
  std::string_view rest_;
};

}  // namespace silt::sources::databases
