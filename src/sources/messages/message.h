#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace silt::sources::messages {

// It lives for one call of the visitor.
struct Message {
  int32_t partition = 0;
  int64_t offset = 0;
  std::optional<int64_t> timestamp_ms;
  std::optional<std::string_view> key;
  std::optional<std::string_view> value;
  bool follows_gap = false;  // Whether offsets are missing before it, as after compaction.
};

}  // namespace silt::sources::messages
