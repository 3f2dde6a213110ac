#include "sources/debezium/tombstones.h"

#include "base/strings.h"
#include "engine/sql/quote.h"
#include "sources/debezium/event_columns.h"
#include "table/keys.h"

namespace silt::sources::debezium {
namespace {

std::string HasType(const char* change_type) {
  return fmt::format("{} = '{}'", table::kChangeTypeColumn, change_type);
}

}  // namespace

Tombstones::Tombstones(const EventBatch& batch, engine::Relation events, std::string state)
    : batch_(batch),
      session_(batch.session),
      keys_(engine::QuoteNames(batch.settings.key)),
      state_(std::move(state)),
      given_(events),
      events_(std::move(events)) {
  const engine::Row counts =
      session_.Query(fmt::format("SELECT count_if({}), count_if({}) FROM {}", HasType(kTombstone),
                                 HasType(table::kDelete), given_.sql()))[0];
  if (engine::IntegerOf(counts[0]) > 0) {
    CheckKeys();
    Resolve();
  }
  if (engine::IntegerOf(counts[1]) > 0 || !batch.memory.awaited.empty()) {
    FindAwaited();
  }
}

std::string Tombstones::KeyDigest() const {
  return fmt::format("md5(row({})::VARCHAR)", keys_);
}

// The events and the state of each key that has an event with this condition. __silt_reached is the
// key's highest position so far.
std::string Tombstones::History(const std::string& condition) const {
  const std::vector<std::string>& key = batch_.settings.key;
  const std::string wanted = fmt::format("(FROM {} WHERE {})", given_.sql(), condition);
  const std::string is_wanted = table::KeyCondition(session_, key, "s", "k", wanted);
  return fmt::format(
      "SELECT *, max(__silt_logged) OVER w AS __silt_reached, lag(__silt_deletes) OVER w AS "
      "__silt_was_deleted, lag(__silt_arrival) OVER w AS __silt_previous, lead(__silt_arrival) "
      "OVER w AS __silt_next FROM (SELECT {0}, {1}, __silt_logged, __silt_arrival, {2} OR {3} AS "
      "__silt_deletes FROM {4} s SEMI JOIN {5} k ON {6} UNION ALL (SELECT {0}, NULL, __silt_at, "
      "-1, __silt_deletes FROM {7} s SEMI JOIN {5} k ON {6} QUALIFY row_number() OVER (PARTITION "
      "BY {0} ORDER BY __silt_batch DESC, __silt_at DESC) = 1)) WINDOW w AS (PARTITION BY {0} "
      "ORDER BY __silt_arrival)",
      keys_, table::kChangeTypeColumn, HasType(table::kDelete), HasType(kTombstone), given_.sql(),
      wanted, is_wanted, state_);
}

// Before any row has been loaded, there is none to delete.
void Tombstones::CheckKeys() const {
  if (!batch_.memory.segments.empty() &&
      session_.QueryInteger(fmt::format("SELECT count(*) FROM {} WHERE {} AND {} IS NULL",
                                        given_.sql(), HasType(kTombstone),
                                        ReplaceAll(keys_, "\", \"", "\" IS NULL AND \""))) > 0) {
    throw Error(
        "compaction has left only the tombstone of a deletion, and its key does not show {}, so "
        "the row cannot be found. Rebuild the model with --full-refresh, and use the source "
        "table's primary key or raise the topic's min.compaction.lag.ms.",
        Join(batch_.settings.key, ", "));
  }
}

// A tombstone has no position. It gets the one just past its key's last, which no later event of
// that key lies before.
void Tombstones::Resolve() {
  const std::string lone = fmt::format(
      "SELECT __silt_arrival, greatest(__silt_reached, {}) + 1 AS __silt_place FROM ({}) WHERE {} "
      "AND __silt_was_deleted IS NOT TRUE AND NOT ({} IS NULL) AND (__silt_previous >= 0 OR NOT "
      "list_contains({}::JSON::VARCHAR[], {})) IS TRUE",
      batch_.memory.truncated_at, History(HasType(kTombstone)), HasType(kTombstone),
      ReplaceAll(keys_, "\", \"", "\" IS NULL AND \""),
      engine::QuoteText(ToText(batch_.memory.awaited)), KeyDigest());
  events_ = session_.Materialize(fmt::format(
      "FROM {0} WHERE NOT {1} UNION ALL SELECT e.* REPLACE ('{2}' AS {3}, __silt_place AS "
      "__silt_logged, __silt_place AS __silt_after) FROM {0} e JOIN ({4}) t "
      "ON e.__silt_arrival = t.__silt_arrival",
      given_.sql(), HasType(kTombstone), table::kDelete, table::kChangeTypeColumn, lone));
}

// A connector may repeat a deletion of a key that has come back since. If the batch ends between
// that and its tombstone, the next one must not take the tombstone for a new deletion.
void Tombstones::FindAwaited() {
  for (const engine::Row& row : session_.Query(fmt::format(
           "SELECT unnest({0}::JSON::VARCHAR[]) EXCEPT SELECT {1} FROM {2} UNION SELECT {1} FROM "
           "({3}) WHERE {4} AND __silt_next IS NULL AND __silt_logged < __silt_reached ORDER BY 1",
           engine::QuoteText(ToText(batch_.memory.awaited)), KeyDigest(), given_.sql(),
           History(HasType(table::kDelete)), HasType(table::kDelete)))) {
    awaited_.push_back(*row[0]);
  }
}

}  // namespace silt::sources::debezium
