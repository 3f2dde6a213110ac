#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "sources/kafka/client.h"
#include "sources/records/options.h"

namespace silt::sources::kafka {

enum class Format : uint8_t { kJson, kAvro, kText };

// Where a first run begins. A partition that none of these places begins at its first message.
struct Start {
  bool is_latest = false;
  std::optional<int64_t> time_ms;
  Offsets offsets;  // -1 is the end, and -2 the first message.
};

struct Options : records::Options {
  project::Connection connection;
  std::string topic;
  std::string group;
  Format format = Format::kJson;
  std::optional<project::Connection> registry;
  Start start;
  bool skips_lost = false;
  int64_t max_messages_per_batch = INT64_MAX;
  std::optional<int64_t> max_bytes_per_batch;
  bool reads_metadata = false;

  static Options Read(const project::Clause& clause, const Consumer& consumer);
};

}  // namespace silt::sources::kafka
