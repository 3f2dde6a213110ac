#pragma once

#include <simdjson.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace silt::sources::debezium {

// The parts of a change event. Those that are JSON point into its record, and are empty for null.
struct Event {
  std::string_view schema;
  std::string_view before;
  std::string_view after;
  std::string operation;  // Empty for a tombstone.

  std::string connector;
  std::vector<std::string> table;  // With its database and schema, as far as they are given.
  // Rises along the source's log. The rows of an incremental snapshot have none.
  std::optional<int64_t> position;
  // A position that its transaction is known to have committed after.
  std::optional<int64_t> committed_after;
  std::optional<int64_t> time_ms;  // By the source's clock.

  // `record` must be padded. Throws BadRecord.
  static Event Read(simdjson::ondemand::parser& parser, std::string_view record);
};

}  // namespace silt::sources::debezium
