#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "sources/kafka/client.h"
#include "sources/messages/options.h"

namespace silt::sources::kafka {

// Where a first run begins. A partition that none of these places begins at its first message.
struct Start {
  bool is_latest = false;
  std::optional<int64_t> time_ms;
  TopicOffsets offsets;  // -1 is the end, and -2 the first message.
};

// The topics that a source reads, by names and by patterns with *.
struct Selection {
  std::vector<std::string> included;
  std::vector<std::string> excluded;

  // Only a pattern that begins with an underscore takes in the topics that do, which are internal.
  bool Has(const std::string& topic) const;
  bool has_patterns() const;
  // Whether it is just one name.
  bool is_single() const { return included.size() == 1 && !has_patterns(); }
  // For messages, as in "orders, eu.*".
  std::string ToString() const;
};

struct Options : messages::Options {
  Selection topics;
  std::string group;
  Start start;

  static Options Read(const project::Clause& clause, const Consumer& consumer);
};

}  // namespace silt::sources::kafka
