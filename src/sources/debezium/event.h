#pragma once

#include <simdjson.h>

#include <cstdint>
#include <forward_list>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace silt::sources::debezium {

// The parts of a change event, whichever program wrote it. Those that are JSON are padded, point
// into its record or into `texts`, and are empty for null.
struct Event {
  std::string_view schema;
  std::string_view before;
  std::string_view after;
  // In Debezium's letters. Empty if the event changes no row, as a tombstone by itself does not.
  std::string operation;
  // Why it cannot be applied, if it cannot. That concerns only the readers of its table.
  std::string fault;

  std::string connector;
  std::vector<std::string> table;  // With its database and schema, as far as they are given.
  std::vector<std::string> key;    // The table's primary key, if the event names it.
  // Rises along the source's log. The rows of an incremental snapshot have none.
  std::optional<int64_t> position;
  // Its exact place in the log where `position` cannot hold that, as text that sorts in that order.
  std::string order;
  // A position that its transaction is known to have committed after.
  std::optional<int64_t> committed_after;
  std::optional<int64_t> time_ms;  // By the source's clock.
  std::optional<int64_t> sent_ns;  // When the connector made it, if that is known so finely.
  // What stays the same when it is sent again, where `position` does not.
  std::string identity;

  // Whether its source's updates leave out the columns that keep their values.
  bool has_partial_updates = false;
  // Whether `after` is all of the row even so.
  bool is_whole = false;

  std::forward_list<std::string> texts;

  // Pads the JSON, and keeps it for as long as the event lives.
  std::string_view Hold(std::string json);
};

// Each of these reads one padded record, and throws BadRecord. A blank one gives no operation.

// `message_key` gives JSON, or nothing if there is no key. Only MongoDB's events ask for it.
Event ReadDebeziumEvent(simdjson::ondemand::parser& parser, std::string_view record,
                        const std::function<std::string()>& message_key);
// The JSON that AWS DMS writes to Kinesis and Kafka.
Event ReadDmsEvent(std::string_view record);
// What GoldenGate's JSON formatter and its JSON row formatter write.
Event ReadGoldenGateEvent(std::string_view record);

}  // namespace silt::sources::debezium
