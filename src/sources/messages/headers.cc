#include "sources/messages/headers.h"

#include <cstring>

#include "sources/records/utf8.h"

namespace silt::sources::messages {
namespace {

// A part follows its size, which is -1 for null.
void PackPart(std::optional<std::string_view> part, std::string& packed) {
  const int32_t size = part ? static_cast<int32_t>(part->size()) : -1;
  packed.append(reinterpret_cast<const char*>(&size), sizeof size).append(part.value_or(""));
}

std::optional<std::string_view> TakePart(std::string_view& packed) {
  int32_t size = 0;
  std::memcpy(&size, packed.begin(), sizeof size);
  packed.remove_prefix(sizeof size);
  if (size < 0) {
    return std::nullopt;
  }
  return std::exchange(packed, packed.substr(size)).substr(0, size);
}

Header TakeHeader(std::string_view& packed) {
  const std::string_view key = *TakePart(packed);
  return {key, TakePart(packed)};
}

}  // namespace

void PackHeader(const Header& header, std::string& packed) {
  PackPart(header.key, packed);
  PackPart(header.value, packed);
}

std::optional<std::string_view> LastHeader(std::string_view packed, std::string_view key) {
  std::optional<std::string_view> value;
  while (!packed.empty()) {
    const Header header = TakeHeader(packed);
    value = header.key == key ? header.value : value;
  }
  return value;
}

schema::Field HeadersField() {
  const schema::Schema parts = {{"key", {schema::TypeId::kString}},
                                {"value", {schema::TypeId::kBinary}}};
  return {"headers", schema::DataType::Array(schema::DataType::Struct(parts))};
}

void WriteHeaders(std::string_view packed, engine::ColumnWriter& column, size_t row) {
  column.SetList(row);
  while (!packed.empty()) {
    const Header header = TakeHeader(packed);
    const size_t element = column.AddElement(row);
    engine::ColumnWriter& parts = column.child(0);
    parts.SetPresent(element);
    parts.child(0).SetBytes(element, records::EscapeInvalidUtf8(header.key));
    if (header.value) {
      parts.child(1).SetBytes(element, *header.value);
    }
  }
}

}  // namespace silt::sources::messages
