#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sources/messages/options.h"

// Confluent's wire format. A schema is named by a zero byte and its id in four bytes, or by a one
// and its GUID in sixteen. For Protobuf, the indexes of the message type follow. That name stands
// before the payload, or else in a header, which alone can hold a GUID.
namespace silt::sources::messages {

inline constexpr std::string_view kKeySchemaHeader = "__key_schema_id";
inline constexpr std::string_view kValueSchemaHeader = "__value_schema_id";

struct Frame {
  std::string_view schema_name;
  std::string_view payload;
};

// Protobuf cannot begin with a zero byte, so there that is a frame, whatever the headers say.
inline bool MayHaveSchemaHeader(Format format, std::string_view bytes) {
  return format == Format::kAvro || (format == Format::kProtobuf && !bytes.starts_with('\0'));
}

// `bytes` are a key or a value, and `header` is its schema's header if it has one. Gives nothing if
// they do not name a schema.
std::optional<Frame> ReadFrame(std::string_view bytes, std::optional<std::string_view> header,
                               bool has_indexes);

// JSON without the prefix that the serializers for JSON Schema give it, if it has one.
std::string_view WithoutFrame(std::string_view json);

// The parts of a Frame's schema_name.
struct SchemaName {
  explicit SchemaName(std::string_view name);

  // The id or the GUID, as the registry writes it.
  std::string text;
  std::optional<uint32_t> id;
  // From the top of the schema's file to a message type within it.
  std::vector<size_t> indexes;
};

}  // namespace silt::sources::messages
