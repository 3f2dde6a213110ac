#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "sources/kafka/client.h"
#include "sources/messages/options.h"

namespace silt::sources::kafka {

// Where a first run begins. A partition that none of these places begins at its first message.
struct Start {
  bool is_latest = false;
  std::optional<int64_t> time_ms;
  Offsets offsets;  // -1 is the end, and -2 the first message.
};

struct Options : messages::Options {
  std::string topic;
  std::string group;
  Start start;

  static Options Read(const project::Clause& clause, const Consumer& consumer);
};

}  // namespace silt::sources::kafka
