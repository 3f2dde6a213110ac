#include "sources/messages/framing.h"

#include <fmt/format.h>

namespace silt::sources::messages {
namespace {

constexpr size_t kIdBytes = 5;
constexpr size_t kGuidBytes = 17;

// Takes a zigzag varint from the front. Gives nothing if that is cut short, negative or huge.
std::optional<size_t> TakeIndex(std::string_view& bytes) {
  size_t bits = 0;
  for (unsigned shift = 0; shift < 28 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<unsigned char>(bytes[0]);
    bytes.remove_prefix(1);
    bits |= size_t{byte & 0x7FU} << shift;
    if (byte < 0x80) {
      return bits % 2 == 0 ? std::optional(bits / 2) : std::nullopt;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<Frame> ReadFrame(std::string_view bytes, std::optional<std::string_view> header,
                               bool has_indexes) {
  const std::string_view named = header.value_or(bytes);
  const bool is_guid = header && named.starts_with('\1');
  const size_t size = is_guid ? kGuidBytes : kIdBytes;
  if (named.size() < size || (!is_guid && named[0] != 0)) {
    return std::nullopt;
  }
  std::string_view rest = named.substr(size);
  const std::optional<size_t> count = has_indexes ? TakeIndex(rest) : 0;
  for (size_t i = 0; i < count; ++i) {
    if (!TakeIndex(rest)) {
      return std::nullopt;
    }
  }
  if (!count || (header && !rest.empty())) {
    return std::nullopt;
  }
  return Frame{named.substr(0, named.size() - rest.size()), header ? bytes : rest};
}

std::string_view WithoutFrame(std::string_view json) {
  return json.size() > kIdBytes && json[0] == 0 ? json.substr(kIdBytes) : json;
}

SchemaName::SchemaName(std::string_view name) {
  const size_t size = name[0] == 0 ? kIdBytes : kGuidBytes;
  uint32_t number = 0;
  for (size_t i = 1; i < size; ++i) {
    const auto byte = static_cast<unsigned char>(name[i]);
    number = (number << 8U) | byte;
    text += fmt::format("{}{:02x}", i == 5 || i == 7 || i == 9 || i == 11 ? "-" : "", byte);
  }
  if (size == kIdBytes) {
    id = number;
    text = std::to_string(number);
  }
  name.remove_prefix(size);
  for (size_t left = TakeIndex(name).value_or(0); left > 0; --left) {
    indexes.push_back(TakeIndex(name).value_or(0));
  }
  // An empty list is short for the first message type.
  if (indexes.empty()) {
    indexes = {0};
  }
}

}  // namespace silt::sources::messages
