#include "sources/records/utf8.h"

#include <fmt/format.h>
#include <simdjson.h>

#include <algorithm>
#include <bit>

namespace silt::sources::records {

size_t SequenceLength(std::string_view text) {
  const size_t length = std::countl_one(static_cast<unsigned char>(text[0]));
  return length >= 2 && length <= std::min<size_t>(4, text.size()) && IsUtf8(text.substr(0, length))
             ? length
             : 0;
}

bool IsUtf8(std::string_view text) {
  return simdjson::validate_utf8(text);
}

std::string EscapeInvalidUtf8(std::string_view text) {
  std::string escaped;
  while (!text.empty()) {
    const auto byte = static_cast<unsigned char>(text[0]);
    const size_t length = byte < 0x80 ? 1 : SequenceLength(text);
    escaped += length > 0 ? std::string(text.substr(0, length)) : fmt::format("\\x{:02X}", byte);
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return escaped;
}

}  // namespace silt::sources::records
