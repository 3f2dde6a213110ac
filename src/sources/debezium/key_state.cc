#include "sources/debezium/key_state.h"

#include "base/strings.h"
#include "engine/sql/quote.h"
#include "table/keys.h"
#include "table/state_rows.h"
#include "table/upsert.h"

namespace silt::sources::debezium {

using engine::QuoteName;

schema::Schema KeyStateColumns(bool keeps_all) {
  schema::Schema columns;
  // __silt_copied is the position of the key's last snapshot.
  for (const char* name : {"__silt_at", "__silt_logged", "__silt_copied", "__silt_digest",
                           "__silt_batch", "__silt_removed"}) {
    columns.push_back({name, {schema::TypeId::kLong}});
  }
  for (const char* name : {"__silt_is_copy", "__silt_deletes", "__silt_keeps_all"}) {
    columns.push_back({name, {schema::TypeId::kBoolean}});
  }
  columns.push_back({"__silt_order", {schema::TypeId::kString}});
  if (keeps_all) {
    // By column, the position of the event that has set it. NULL if the last one has set all.
    columns.push_back({"__silt_set_at",
                       schema::DataType::Map({schema::TypeId::kString}, {schema::TypeId::kLong})});
  }
  return columns;
}

std::string NewestOfEach(const std::string& state, const std::string& keys) {
  return fmt::format(
      "{} QUALIFY row_number() OVER (PARTITION BY {} ORDER BY __silt_batch DESC, __silt_at DESC) = "
      "1",
      state, keys);
}

std::string WorthKeeping(const std::string& state, const std::string& keys, int64_t batch) {
  constexpr int64_t kBatchesKept = 100;
  return fmt::format(
      "{0} WINDOW w AS (PARTITION BY {1} ORDER BY __silt_batch DESC, __silt_at DESC) QUALIFY "
      "row_number() OVER w = 1 OR (__silt_removed IS NOT NULL AND __silt_batch > {2}) OR "
      "(lag(__silt_removed) OVER w = __silt_at AND lag(__silt_batch) OVER w > {2})",
      state, keys, batch - kBatchesKept);
}

engine::Relation WithMovedValues(engine::Session& session, const engine::Relation& events,
                                 const std::string& state, const std::vector<std::string>& key,
                                 const schema::Schema& lacking) {
  const std::string is_moved = fmt::format("e.{} = '{}' AND len(e.__silt_lacks) > 0",
                                           table::kChangeTypeColumn, table::kInsert);
  const std::string moved = fmt::format("FROM {} e WHERE {}", events.sql(), is_moved);
  if (session.QueryInteger("SELECT count(*) " + moved) == 0) {
    return events;
  }
  const engine::Relation deletions = session.Materialize(fmt::format(
      "SELECT {0}, __silt_logged, __silt_order, __silt_removed FROM {1} WHERE __silt_deletes AND "
      "__silt_logged IN (SELECT __silt_logged {2}) WINDOW w AS (PARTITION BY __silt_logged, "
      "__silt_order) QUALIFY min(row({0})) OVER w IS NOT DISTINCT FROM max(row({0})) OVER w",
      engine::QuoteNames(key), state, moved));
  const std::string removed = fmt::format(
      "SELECT s.* REPLACE (d.__silt_logged AS __silt_logged, d.__silt_order AS __silt_order) FROM "
      "{} s JOIN {} d ON {} AND s.__silt_at = d.__silt_removed WHERE NOT s.__silt_deletes QUALIFY "
      "row_number() OVER (PARTITION BY d.__silt_logged, d.__silt_order ORDER BY s.__silt_batch "
      "DESC) = 1",
      state, deletions.sql(), table::KeyCondition(session, key, "s", "d", deletions.sql()));
  std::string values;
  std::vector<std::string> found;
  for (const schema::Field& column : lacking) {
    const std::string name = QuoteName(column.name);
    const std::string listed = engine::QuoteText(Lower(column.name));
    const std::string takes =
        fmt::format("list_contains(e.__silt_lacks, {}) AND r.{} IS NOT NULL", listed, name);
    values += fmt::format("if({0}, r.{1}, e.{1}) AS {1}, ", takes, name);
    found.push_back(fmt::format("if({}, {}, '')", takes, listed));
  }
  return session.Materialize(fmt::format(
      "SELECT e.* REPLACE ({0} list_filter(e.__silt_lacks, lambda __silt_name: NOT "
      "list_contains([{1}], __silt_name)) AS __silt_lacks) FROM ({2}) e LEFT JOIN ({3}) r ON "
      "e.__silt_logged = r.__silt_logged AND e.__silt_order IS NOT DISTINCT FROM r.__silt_order "
      "UNION ALL FROM {4} e WHERE ({5}) IS NOT TRUE",
      values, Join(found, ", "), moved, removed, events.sql(), is_moved));
}

int64_t PurgeKeyedState(table::Change& change, const std::vector<std::string>& key,
                        std::vector<std::string>& segments) {
  const schema::Schema columns = table::StateRows(change, segments).StoredColumns();
  if (schema::FindField(columns, "__silt_deletes") == nullptr) {
    return 0;
  }
  std::vector<std::string> outputs;
  for (const schema::Field& column : columns) {
    const bool is_value =
        !column.name.starts_with("__silt_") && !ContainsIgnoreCase(key, column.name);
    outputs.push_back(fmt::format("CASE WHEN {0} THEN {1} END AS {1}",
                                  is_value ? "NOT __silt_deletes" : "true",
                                  QuoteName(column.name)));
  }
  const std::string keys = engine::QuoteNames(key);
  table::StateRows state(change, segments, columns);
  state.Compact([&](const std::string& all, bool /*are_all*/) {
    return fmt::format("SELECT {} FROM ({}) ORDER BY {}", Join(outputs, ", "),
                       NewestOfEach("FROM " + all, keys), keys);
  });
  return state.Count("__silt_deletes");
}

}  // namespace silt::sources::debezium
