#pragma once

#include <array>
#include <span>
#include <string_view>
#include <vector>

#include "base/protobuf_types.h"
#include "sources/records/parser.h"

// Protobuf's binary encoding. All faults throw BadRecord.
namespace silt::sources::messages {

// One occurrence of a field, or one element of a packed one.
struct WireValue {
  size_t field = 0;   // Its index in its message type.
  uint64_t bits = 0;  // An integer in two's complement, or the bits of a float or a double.
  std::string_view bytes;

  int64_t integer() const { return static_cast<int64_t>(bits); }
};

using WireValues = std::span<const WireValue>;

// Takes the values of the field from the front of those that Scan gave.
inline WireValues TakeField(WireValues& values, size_t field) {
  size_t count = 0;
  while (count < values.size() && values[count].field == field) {
    ++count;
  }
  return std::exchange(values, values.subspan(count)).first(count);
}

// Of a singular scalar, the last occurrence counts, and none means zero.
inline WireValue LastOf(WireValues values) {
  return values.empty() ? WireValue() : values.back();
}

// Cuts messages into their fields. One thread at a time may use it.
class WireScanner {
 public:
  // A field that its message's type lacks, or has with another wire type.
  struct Unknown {
    const ProtobufMessage* message;
    uint64_t number;
    std::string_view bytes;  // With its tag.
  };

  // Gives the values of the message that `pieces` make when merged, in the order of their fields.
  // They last until the next call with the same depth. Strings are valid UTF-8, and of a oneof only
  // the member that was set last is left.
  WireValues Scan(const ProtobufMessage& type, WireValues pieces, int depth);

  // Scan adds to these.
  std::vector<Unknown>& unknown() { return unknown_; }

 private:
  void ScanPiece(const ProtobufMessage& type, std::string_view bytes,
                 std::vector<WireValue>& values);

  std::array<std::vector<WireValue>, records::kMostNesting + 1> levels_;
  std::vector<Unknown> unknown_;
};

}  // namespace silt::sources::messages
