#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sources/records/parser.h"

namespace silt::sources::debezium {

// With it, Debezium keeps the keys of several tables apart in one topic.
inline constexpr std::string_view kTableField = "__dbz__physicalTableIdentifier";

// The key of a tombstone, which is the primary key of the row that was deleted.
struct MessageKey {
  // Only these `columns` are kept, or all if there are none.
  MessageKey(const records::Tombstone& tombstone, const std::vector<std::string>& columns);

  // A JSON object. It is empty if the key is none, or lacks one of the columns.
  bool has_columns = false;  // Whether it is an object, whichever columns it has.
  std::string row = "{}";
  // The types of an event with such a row, if they are stated.
  schema::Schema event_fields;
  // The prefix, schema and name of its table, in a topic that has several.
  std::optional<std::string> table;
};

}  // namespace silt::sources::debezium
