#pragma once

#include "schema/types.h"
#include "table/upsert.h"

namespace silt::sources::debezium {

inline constexpr const char* kTruncate = "truncate";
// It has only the key. It stands for a deletion unless that comes just before it.
inline constexpr const char* kTombstone = "tombstone";

// SQL for what orders the events of one key. At one place, a snapshot's row comes before any
// change.
inline constexpr const char* kRank =
    "{place: __silt_at, exact: coalesce(__silt_order, ''), is_change: NOT __silt_is_copy, "
    "logged: coalesce(__silt_logged, __silt_at)}";

// What follows a row's own columns as events are read.
inline schema::Schema EventColumns() {
  const schema::DataType text{schema::TypeId::kString};
  const schema::DataType number{schema::TypeId::kLong};
  return {{table::kChangeTypeColumn, text},
          // Event::position.
          {"__silt_logged", number},
          // Event::committed_after or else its position, and NULL for the row of a snapshot.
          {"__silt_after", number},
          {"__silt_arrival", number},
          // Tells a repeat from another event at the same position.
          {"__silt_digest", number},
          // The columns whose values it leaves out, in lower case. NULL if its source never does.
          {"__silt_lacks", schema::DataType::Array(text)},
          // Event::time_ms.
          {"__silt_ms", number},
          // Event::order, or NULL.
          {"__silt_order", text},
          // Whether later events may leave out any of its values, and not only the large ones.
          {"__silt_keeps_all", {schema::TypeId::kBoolean}},
          // Event::sent_ns.
          {"__silt_sent", number},
          // A hash of Event::identity, or NULL.
          {"__silt_identity", number}};
}

}  // namespace silt::sources::debezium
