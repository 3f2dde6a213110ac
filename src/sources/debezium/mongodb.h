#pragma once

#include <string>
#include <string_view>

#include "sources/debezium/event.h"

// Debezium sends MongoDB's documents as strings of extended JSON. The calls throw BadRecord.
namespace silt::sources::debezium {

// The members of an event that only this connector has, as JSON. Each may be empty.
struct DocumentChange {
  std::string_view description;  // updateDescription.
  std::string_view message_key;
};

// Turns the event's `before` and `after` into plain rows, and makes up those that it lacks from
// `change`.
void ReadDocuments(const DocumentChange& change, Event& event);

// The _id in a message's key, as plain JSON. Empty if the key holds none.
std::string DocumentIdOf(std::string_view message_key);

}  // namespace silt::sources::debezium
