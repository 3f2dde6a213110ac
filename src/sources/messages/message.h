#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace silt::sources::messages {

struct Header {
  std::string_view key;
  std::optional<std::string_view> value;
};

// A message's headers, which are parsed only for those who ask.
class Headers {
 public:
  virtual ~Headers() = default;
  // They live as long as the message. Throws if they are damaged.
  virtual std::span<const Header> Read() const = 0;
};

// It lives for one call of the visitor.
struct Message {
  int32_t partition = 0;
  int64_t offset = 0;
  std::optional<int64_t> timestamp_ms;
  std::optional<std::string_view> key;
  std::optional<std::string_view> value;
  bool follows_gap = false;          // Whether offsets are missing before it, as after compaction.
  const Headers* headers = nullptr;  // Null if the source has none.
};

}  // namespace silt::sources::messages
