#pragma once

#include <string>
#include <vector>

#include "table/change.h"

// The state of a keyed model has a row for each key's last event. Debezium sends a change of key as
// a deletion and an insertion, which may fall into different batches. So for a while the state also
// has the row that a deletion has removed, and the deletion has that row's position in
// __silt_removed.
namespace silt::sources::debezium {

// With the key, these are the state's columns. `keeps_all` is as in Memory.
schema::Schema KeyStateColumns(bool keeps_all);

// These take and give queries. `keys` is the list of the key's columns, in SQL.

std::string NewestOfEach(const std::string& state, const std::string& keys);
// The same, and the deletions shortly before this batch with the rows that they have removed.
std::string WorthKeeping(const std::string& state, const std::string& keys, int64_t batch);

// Gives insertions the `lacking` values of the rows that an earlier batch has removed at their
// places. `state` is SQL to follow FROM.
engine::Relation WithMovedValues(engine::Session& session, const engine::Relation& events,
                                 const std::string& state, const std::vector<std::string>& key,
                                 const schema::Schema& lacking);

// Leaves only each key's last event, and of a deletion no values. `key` is as it was when the state
// was written. Returns the number of deletions.
int64_t PurgeKeyedState(table::Change& change, const std::vector<std::string>& key,
                        std::vector<std::string>& segments);

}  // namespace silt::sources::debezium
