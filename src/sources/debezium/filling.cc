#include "sources/debezium/filling.h"

#include "base/strings.h"
#include "engine/sql/quote.h"
#include "sources/debezium/event_columns.h"

namespace silt::sources::debezium {

Filling::Filling(engine::Session& session, const std::vector<std::string>& key,
                 schema::Schema lacking, std::string events)
    : session_(session),
      keys_(engine::QuoteNames(key)),
      lacking_(std::move(lacking)),
      events_(std::move(events)) {
  if (!lacking_.empty()) {
    FollowKeyChanges();
  }
}

std::string Filling::Lacks(size_t index) const {
  return fmt::format("(list_contains(__silt_lacks, {}) IS TRUE)",
                     engine::QuoteText(Lower(lacking_[index].name)));
}

// Adds the last value of each column that its key has had, as __silt_known_N.v. In state that has
// only the large values, a NULL may be one that was not kept.
std::string Filling::WithKnown(const std::string& further_outputs) const {
  std::string known;
  for (size_t i = 0; i < lacking_.size(); ++i) {
    known += fmt::format(
        ", last_value(CASE WHEN NOT (__silt_deletes OR {0} OR (__silt_arrival < 0 AND {1} IS NULL "
        "AND __silt_keeps_all IS NOT TRUE)) THEN {{v: {1}}} END IGNORE NULLS) OVER w AS "
        "__silt_known_{2}",
        Lacks(i), engine::QuoteName(lacking_[i].name), i);
  }
  return fmt::format(
      "SELECT *{}{} FROM ({}) WINDOW w AS (PARTITION BY {} ORDER BY {}, __silt_arrival)", known,
      further_outputs, events_, keys_, kRank);
}

// A change of key is the two images of an update, or a deletion and an insertion at one place. The
// values move along. A row may change its key again, so each round settles the moves that no
// unsettled one comes before.
void Filling::FollowKeyChanges() {
  held_ = session_.Materialize(fmt::format(
      "SELECT *, (NOT __silt_deletes AND len(__silt_lacks) > 0 AND {0} IN ('{1}', '{2}') AND "
      "bool_or(__silt_deletes) OVER p AND min(row({3})) OVER p IS DISTINCT FROM max(row({3})) OVER "
      "p) IS TRUE AS __silt_moves FROM (SELECT *, CASE WHEN {0} IN ('{2}', '{4}') THEN 'update ' "
      "|| "
      "__silt_arrival // 2 WHEN __silt_arrival >= 0 THEN coalesce(__silt_order, "
      "__silt_logged::VARCHAR) END AS __silt_pair FROM ({5})) WINDOW p AS (PARTITION BY "
      "__silt_pair)",
      table::kChangeTypeColumn, table::kInsert, table::kPostimage, keys_, table::kPreimage,
      events_));
  for (int64_t unsettled = INT64_MAX; true;) {
    events_ = "FROM " + held_.sql();
    const int64_t count =
        session_.QueryInteger("SELECT count(*) " + events_ + " WHERE __silt_moves");
    if (count == 0) {
      return;
    }
    // Moves at one place may each wait for the other.
    held_ = session_.Materialize(Moved(count < std::exchange(unsettled, count)));
  }
}

std::string Filling::Moved(bool waits) const {
  std::string helpers;
  std::string sources;
  std::string values;
  std::vector<std::string> found;
  for (size_t i = 0; i < lacking_.size(); ++i) {
    const std::string takes =
        fmt::format("__silt_is_due AND {} AND __silt_source_{} IS NOT NULL", Lacks(i), i);
    helpers += fmt::format(", __silt_known_{0}, __silt_source_{0}", i);
    sources += fmt::format(
        ", any_value(__silt_known_{0}) FILTER (__silt_deletes) OVER p AS __silt_source_{0}", i);
    values += fmt::format(", if({0}, __silt_source_{1}.v, {2}) AS {2}", takes, i,
                          engine::QuoteName(lacking_[i].name));
    found.push_back(
        fmt::format("if({}, {}, '')", takes, engine::QuoteText(Lower(lacking_[i].name))));
  }
  return fmt::format(
      "SELECT * EXCLUDE (__silt_waits, __silt_is_due{}) REPLACE (__silt_moves AND NOT "
      "__silt_is_due "
      "AS __silt_moves, list_filter(__silt_lacks, lambda __silt_name: NOT list_contains([{}], "
      "__silt_name)) AS __silt_lacks{}) FROM (SELECT *, __silt_moves AND NOT ({} AND "
      "bool_or(__silt_waits AND __silt_deletes) OVER p) AS __silt_is_due{} FROM ({}) WINDOW p AS "
      "(PARTITION BY __silt_pair))",
      helpers, Join(found, ", "), values, waits, sources,
      WithKnown(", bool_or(__silt_moves) OVER w AS __silt_waits"));
}

std::string Filling::sql() const {
  if (lacking_.empty()) {
    return fmt::format("SELECT *, false AS __silt_is_unfilled FROM ({})", events_);
  }
  std::vector<std::string> values;
  std::string is_unfilled = "false";
  for (size_t i = 0; i < lacking_.size(); ++i) {
    values.push_back(fmt::format("if({0}, __silt_known_{1}.v, {2}) AS {2}", Lacks(i), i,
                                 engine::QuoteName(lacking_[i].name)));
    is_unfilled += fmt::format(" OR ({} AND __silt_known_{} IS NULL)", Lacks(i), i);
  }
  return fmt::format(
      "SELECT * REPLACE ({}), NOT __silt_deletes AND ({}) AS __silt_is_unfilled FROM ({})",
      Join(values, ", "), is_unfilled, WithKnown(""));
}

}  // namespace silt::sources::debezium
