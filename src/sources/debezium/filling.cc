#include "sources/debezium/filling.h"

#include "base/strings.h"
#include "engine/sql/quote.h"
#include "sources/debezium/event_columns.h"
#include "table/rescued.h"

namespace silt::sources::debezium {
namespace {

// As __silt_lacks and __silt_set_at have it.
std::string ListedName(const schema::Field& column) {
  return engine::QuoteText(Lower(column.name));
}

// Its `key` and `value` among a row's rescued values, where it is spelled as in the record.
std::string RescuedEntryOf(const schema::Field& column) {
  return fmt::format(
      "list_filter(map_entries({}::JSON::MAP(VARCHAR, JSON)), lambda __silt_entry: "
      "lower(__silt_entry.key) = lower({}))[1]",
      table::kRescuedColumn, engine::QuoteText(column.name));
}

}  // namespace

Filling::Filling(engine::Session& session, const std::vector<std::string>& key,
                 schema::Schema lacking, bool keeps_all, std::string events)
    : session_(session),
      keys_(engine::QuoteNames(key)),
      lacking_(std::move(lacking)),
      keeps_all_(keeps_all),
      events_(std::move(events)) {
  if (lacking_.empty()) {
    return;
  }
  held_ = session_.Materialize(fmt::format(
      "SELECT *, CASE WHEN {} IN ('{}', '{}') THEN 'update ' || __silt_arrival // 2 WHEN "
      "__silt_arrival >= 0 THEN coalesce(__silt_order, __silt_logged::VARCHAR) END AS __silt_pair "
      "FROM ({})",
      table::kChangeTypeColumn, table::kPreimage, table::kPostimage, events_));
  held_ = session_.Materialize(keeps_all_ ? WithRevisions(WithMoves()) : WithMoves());
  if (keeps_all_) {
    RefuseLateForMoved();
  }
  FollowKeyChanges();
}

std::string Filling::Lacks(size_t index) const {
  return fmt::format("(list_contains(__silt_lacks, {}) IS TRUE)", ListedName(lacking_[index]));
}

// The position of the event that has set the row's own value. A column that the state does not
// name has been NULL since the row was inserted, which it has under the empty name.
std::string Filling::SetAt(size_t index) const {
  return fmt::format(
      "coalesce(__silt_set_at[{}], if(__silt_deletes, NULL, __silt_set_at['']), __silt_at)",
      ListedName(lacking_[index]));
}

// What to REPLACE so that, under the condition, each value that a row lacks is taken from the
// column with the prefix and its number. One that was rescued is rescued again.
std::string Filling::Carried(const char* prefix, const char* condition) const {
  std::vector<std::string> values;
  std::vector<std::string> rescued;
  std::vector<std::string> entries;
  for (size_t i = 0; i < lacking_.size(); ++i) {
    const std::string takes = fmt::format("{} AND {}", condition, Lacks(i));
    values.push_back(fmt::format("if({0}, {1}{2}.v, {3}) AS {3}", takes, prefix, i,
                                 engine::QuoteName(lacking_[i].name)));
    rescued.push_back(fmt::format("if({}, {}{}.rescued, NULL)", takes, prefix, i));
    entries.push_back(fmt::format("coalesce(({0}).key, ''), ({0}).value", rescued.back()));
  }
  if (keeps_all_) {
    // Patching drops the names whose value is NULL.
    values.push_back(fmt::format(
        "if(coalesce({0}) IS NULL, {1}, json_merge_patch('{{}}', json_object({2}), coalesce({1}, "
        "'{{}}'))::VARCHAR) AS {1}",
        Join(rescued, ", "), table::kRescuedColumn, Join(entries, ", ")));
  }
  return Join(values, ", ");
}

// Adds the last value of each column that its key has had since any deletion, as __silt_known_N. In
// state that has only the large values, a NULL may be one that was not kept.
std::string Filling::WithKnown(const std::string& further_outputs) const {
  std::string known;
  for (size_t i = 0; i < lacking_.size(); ++i) {
    const std::string origin =
        keeps_all_ ? fmt::format(", place: {}, rescued: {}", SetAt(i), RescuedEntryOf(lacking_[i]))
                   : "";
    known += fmt::format(
        ", last_value(CASE WHEN NOT (__silt_deletes OR {0} OR (__silt_arrival < 0 AND {1} IS NULL "
        "AND __silt_keeps_all IS NOT TRUE)) THEN {{v: {1}{3}}} END IGNORE NULLS) OVER life AS "
        "__silt_known_{2}",
        Lacks(i), engine::QuoteName(lacking_[i].name), i, origin);
  }
  return fmt::format(
      "SELECT * EXCLUDE (__silt_life){0}{1} FROM (SELECT *, count(*) FILTER (__silt_deletes) OVER "
      "(PARTITION BY {3} ORDER BY {4}, __silt_arrival ROWS BETWEEN UNBOUNDED PRECEDING AND 1 "
      "PRECEDING) AS __silt_life FROM ({2})) WINDOW w AS (PARTITION BY {3} ORDER BY {4}, "
      "__silt_arrival), life AS (PARTITION BY {3}, __silt_life ORDER BY {4}, __silt_arrival)",
      known, further_outputs, events_, keys_, kRank);
}

// A change of key is the two images of an update, or a deletion and an insertion at one place.
// __silt_moves marks the row with the new key, if it lacks values. A preimage with the key of its
// postimage says nothing, and is left out.
std::string Filling::WithMoves() const {
  return fmt::format(
      "SELECT e.*, (NOT __silt_deletes AND len(__silt_lacks) > 0 AND {0} IN ('{1}', '{2}') AND "
      "__silt_changes_key) IS TRUE AS __silt_moves FROM ({3}) e LEFT JOIN (SELECT __silt_pair, "
      "min(row({4})) IS DISTINCT FROM max(row({4})) AS __silt_changes_key, bool_or({0} = '{2}') "
      "AS __silt_has_postimage FROM ({3}) GROUP BY ALL HAVING bool_or(__silt_deletes)) p USING "
      "(__silt_pair) WHERE ({0} = '{5}' AND __silt_has_postimage AND NOT __silt_changes_key) IS "
      "NOT TRUE",
      table::kChangeTypeColumn, table::kInsert, table::kPostimage, "FROM " + held_.sql(), keys_,
      table::kPreimage);
}

// An event that comes late still counts for the columns that no newer one has set. The row of the
// state is made to lack those.
std::string Filling::WithRevisions(const std::string& events) const {
  std::vector<std::string> outdated;
  for (size_t i = 0; i < lacking_.size(); ++i) {
    outdated.push_back(fmt::format(
        "if(max(CASE WHEN __silt_arrival >= 0 AND NOT __silt_deletes AND (__silt_moves OR NOT {}) "
        "THEN __silt_at END) OVER w > {}, {}, NULL)",
        Lacks(i), SetAt(i), ListedName(lacking_[i])));
  }
  return fmt::format(
      "SELECT * REPLACE (if(__silt_arrival < 0, list_distinct([{}]), __silt_lacks) AS "
      "__silt_lacks) FROM ({}) WINDOW w AS (PARTITION BY {} ORDER BY {}, __silt_arrival)",
      Join(outdated, ", "), events, keys_, kRank);
}

// The state does not say which key such a row has now.
void Filling::RefuseLateForMoved() const {
  const std::vector<std::string> found = session_.ShowRows(
      fmt::format("SELECT {} FROM {} WHERE __silt_arrival < 0 AND __silt_deletes AND "
                  "len(__silt_lacks) > 0",
                  keys_, held_.sql()),
      1);
  if (!found.empty()) {
    throw Error(
        "an event for {} has come in a later batch than the update that changed that key, so its "
        "values cannot follow the row. Rebuild the model with --full-refresh, and have the "
        "table's events sent to one partition.",
        found[0]);
  }
}

// The values move along. A row may change its key again, so each round settles the moves that no
// unsettled one comes before.
void Filling::FollowKeyChanges() {
  int64_t unsettled = INT64_MAX;
  while (true) {
    events_ = "FROM " + held_.sql();
    const int64_t count =
        session_.QueryInteger("SELECT count(*) " + events_ + " WHERE __silt_moves");
    if (count == 0) {
      return;
    }
    const std::string is_involved = fmt::format(
        "hash({0}) IN (SELECT hash({0}) {1} WHERE __silt_pair IN (SELECT __silt_pair {1} WHERE "
        "__silt_moves))",
        keys_, events_);
    const std::string others = fmt::format("{} WHERE NOT {}", events_, is_involved);
    events_ += " WHERE " + is_involved;
    // Moves at one place may each wait for the other.
    held_ = session_.Materialize(others + " UNION ALL BY NAME " + Moved(count < unsettled));
    unsettled = count;
  }
}

std::string Filling::Moved(bool waits) const {
  std::string helpers;
  std::string sources;
  std::vector<std::string> found;
  for (size_t i = 0; i < lacking_.size(); ++i) {
    helpers += fmt::format(", __silt_known_{0}, __silt_source_{0}", i);
    sources += fmt::format(
        ", any_value(__silt_known_{0}) FILTER (__silt_deletes) OVER p AS __silt_source_{0}", i);
    found.push_back(fmt::format("if(__silt_is_due AND __silt_source_{} IS NOT NULL, {}, '')", i,
                                ListedName(lacking_[i])));
  }
  return fmt::format(
      "SELECT * EXCLUDE (__silt_waits, __silt_is_due{}) REPLACE (__silt_moves AND NOT "
      "__silt_is_due AS __silt_moves, list_filter(__silt_lacks, lambda __silt_name: NOT "
      "list_contains([{}], __silt_name)) AS __silt_lacks, {}) FROM (SELECT *, __silt_moves AND "
      "NOT ({} AND bool_or(__silt_waits AND __silt_deletes) OVER p) AS __silt_is_due{} FROM ({}) "
      "WINDOW p AS (PARTITION BY __silt_pair))",
      helpers, Join(found, ", "), Carried("__silt_source_", "__silt_is_due"), waits, sources,
      WithKnown(", bool_or(__silt_moves) OVER w AS __silt_waits"));
}

std::string Filling::sql() const {
  if (lacking_.empty()) {
    return fmt::format(
        "SELECT *, []::VARCHAR[] AS __silt_unfilled, false AS __silt_is_revised FROM ({})",
        events_);
  }
  std::string replaced = Carried("__silt_known_", "true");
  std::vector<std::string> unfilled;
  std::vector<std::string> places;
  for (size_t i = 0; i < lacking_.size(); ++i) {
    unfilled.push_back(
        fmt::format("if(NOT __silt_deletes AND {} AND __silt_known_{} IS NULL, {}, NULL)", Lacks(i),
                    i, ListedName(lacking_[i])));
    places.push_back(
        fmt::format("{}: coalesce(__silt_known_{}.place, -1)", ListedName(lacking_[i]), i));
  }
  std::string inserted_at;
  if (keeps_all_) {
    inserted_at = fmt::format(
        ", max(if({} = '{}' OR (__silt_arrival < 0 AND __silt_set_at IS NULL), __silt_at, "
        "__silt_set_at[''])) OVER w AS __silt_inserted_at",
        table::kChangeTypeColumn, table::kInsert);
    places.emplace_back("'': coalesce(__silt_inserted_at, -1)");
    // A deletion overrules all that is older. The old key of a moved row does not.
    replaced += fmt::format(", if({} = '{}', NULL, MAP {{{}}}) AS __silt_set_at",
                            table::kChangeTypeColumn, table::kDelete, Join(places, ", "));
  }
  return fmt::format(
      "SELECT * REPLACE ({}), list_distinct([{}]) AS __silt_unfilled, (__silt_arrival "
      "< 0 AND len(__silt_lacks) > 0) IS TRUE AS __silt_is_revised FROM ({})",
      replaced, Join(unfilled, ", "), WithKnown(inserted_at));
}

}  // namespace silt::sources::debezium
