#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/unreadable.h"

// The bytes of Avro, whatever its schema. All faults throw Unreadable.
namespace silt {

// Takes Avro's primitives from the front of some bytes.
class AvroInput {
 public:
  explicit AvroInput(std::string_view bytes) : rest_(bytes) {}

  std::string_view rest() const { return rest_; }

  int64_t Long() {
    uint64_t bits = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
      const auto byte = static_cast<unsigned char>(Fixed(1)[0]);
      bits |= uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) {
        return static_cast<int64_t>((bits >> 1U) ^ -(bits & 1U));
      }
    }
    throw Unreadable("its Avro data is damaged: a number is too long");
  }

  std::string_view Fixed(int64_t size) {
    if (size < 0 || size > std::ssize(rest_)) {
      throw Unreadable("its Avro data ends early, so it is damaged or still being written");
    }
    const std::string_view bytes = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return bytes;
  }

  std::string_view Bytes() { return Fixed(Long()); }

  // The number of items in the next block of an array or a map, which is 0 at the end.
  int64_t BlockSize() {
    const int64_t count = std::max(Long(), -INT64_MAX);
    if (count < 0) {
      Long();  // The block's size in bytes.
    }
    return std::abs(count);
  }

 private:
  std::string_view rest_;
};

// A block of a container file, by the codec that its header names. It knows all but bzip2 and xz.
std::string UnpackAvroBlock(const std::string& codec, std::string_view packed, size_t most_bytes);

}  // namespace silt
