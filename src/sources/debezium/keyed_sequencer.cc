// Each key's events are ranked by __silt_at, their position, and count if they rank above the last
// one that did. A transaction may begin before a snapshot and commit after it. Its events then have
// lower positions than the snapshot's rows and are newer, so they are lifted to that position.
// Where events also have an exact order, __silt_order, their positions are made to agree with it.

#include "base/clock.h"
#include "base/strings.h"
#include "engine/sql/quote.h"
#include "sources/debezium/event_columns.h"
#include "sources/debezium/filling.h"
#include "sources/debezium/key_state.h"
#include "sources/debezium/sequencer.h"
#include "sources/debezium/tombstones.h"
#include "table/constraints.h"
#include "table/keys.h"
#include "table/rescued.h"
#include "table/state_rows.h"

namespace silt::sources::debezium {
namespace {

using engine::QuoteName;

constexpr const char* kLateEventsRemedy =
    "If the missing events come later, run again with batches that are large enough to reach them.";

class KeyedSequencer final : public Sequencer {
 public:
  explicit KeyedSequencer(const EventBatch& batch)
      : Sequencer(batch),
        batch_(batch),
        key_(batch.settings.key),
        keys_(engine::QuoteNames(key_)),
        floor_(batch.memory.truncated_at),
        keeps_all_(batch.memory.keeps_all) {
    Survey();
    if (batch.settings.producer == Producer::kDms) {
      first_change_ = FirstChange();
    }
    std::string placed = Placed(Aligned(WithEarlier(Fresh())));
    const Filling filling(session_, key_, NeedsFilling() ? lacking_ : schema::Schema(), keeps_all_,
                          std::move(placed));
    ranked_ = session_.Materialize(Judged(filling.sql()));
    CheckLogGoesOn();
    CheckOneTrail();
    if (!batch.settings.accepts_unknown_rows) {
      CheckValuesAreKnown();
      CheckKeysAreKnown();
    }
    const engine::Row counts =
        session_.Query("SELECT count(*), count_if(__silt_is_new) FROM " + ranked_.sql())[0];
    count = engine::IntegerOf(counts[0]);
    has_news_ = engine::IntegerOf(counts[1]) > 0;
    Offer({ChangeRows(), {ranked_}});
  }

  void Remember(table::Change& change, Memory& memory) const override {
    memory.truncated_at = std::max(floor_, last_truncation_);
    memory.highest = std::max(memory.highest, highest_);
    memory.awaited = awaited_;
    memory.keeps_all = keeps_all_;
    memory.first_change = first_change_;
    memory.latest_ms = std::max(memory.latest_ms, latest_ms_);
    if (!has_news_) {
      return;
    }
    const int64_t batch = table::NextBatch(change);
    const std::string news = fmt::format(
        "SELECT * REPLACE ({}::BIGINT AS __silt_batch, {} AS __silt_keeps_all, CASE WHEN {} AND "
        "__silt_deletes THEN coalesce(lead(__silt_at) OVER (PARTITION BY {} ORDER BY __silt_at "
        "DESC), __silt_last.rank.place) END AS __silt_removed) FROM {} WHERE __silt_is_new",
        batch, keeps_all_, may_lack_ && !keeps_all_, keys_, ranked_.sql());
    const auto reduce = [&](const std::string& all, bool /*are_all*/) {
      return WorthKeeping("FROM " + all, keys_, batch) + " ORDER BY " + keys_;
    };
    const schema::Schema kept =
        StateColumns(may_lack_ || keeps_all_ ? Lackable() : schema::Schema());
    table::StateRows(change, memory.segments, StateColumns(Lackable()))
        .Add(table::StateRows::Storing(kept, reduce(engine::Enclose(news), false)), reduce);
  }

 private:
  bool IsKey(const std::string& name) const { return ContainsIgnoreCase(key_, name); }

  bool IsRead(const std::string& name) const {
    return batch_.consumer.takes_whole_rows || batch_.consumer.columns.MayRead(name);
  }

  // Unless updates are partial, a log leaves out only values of the types that can be large.
  schema::Schema Lackable() const {
    schema::Schema lackable;
    std::ranges::copy_if(columns_, std::back_inserter(lackable), [&](const schema::Field& column) {
      const schema::TypeId id = column.type.id;
      return (keeps_all_ || id == schema::TypeId::kString || id == schema::TypeId::kBinary ||
              column.type.IsNested()) &&
             !IsKey(column.name) && (keeps_all_ || column.name != table::kRescuedColumn);
    });
    return lackable;
  }

  schema::Schema StateColumns(schema::Schema values) const {
    for (const std::string& name : key_) {
      values.push_back(*schema::FindField(columns_, name));
    }
    std::ranges::copy(KeyStateColumns(keeps_all_), std::back_inserter(values));
    return values;
  }

  std::string Newest(const std::string& state) const { return NewestOfEach(state, keys_); }

  std::string State() const {
    return table::StateRows::Read(session_, batch_.target, batch_.memory.segments,
                                  StateColumns(keeps_all_ ? Lackable() : lacking_));
  }

  // A whole row needs nothing, unless it comes late for one that partial updates have changed.
  bool NeedsFilling() const {
    return !keeps_all_ || has_lacks_ ||
           session_.QueryInteger("SELECT count(__silt_set_at) FROM " + earlier_.sql()) > 0;
  }

  std::string LacksKey() const {
    return fmt::format("({} IS NULL)", ReplaceAll(keys_, "\", \"", "\" IS NULL AND \""));
  }

  void Survey() {
    for (const std::string& name : key_) {
      if (schema::FindField(columns_, name) == nullptr) {
        throw Error(
            "the kind's key is made from {}, which the events' rows do not have. Name the columns "
            "that identify them with the source's option key.",
            name);
      }
    }
    table::RefuseRescuedKeys(session_, engine::QuoteNames(key_), columns_, events_.sql());
    if (batch_.settings.has_tombstones) {
      const Tombstones tombstones(batch_, events_, State());
      events_ = tombstones.events();
      awaited_ = tombstones.awaited();
    }
    const engine::Row found = session_.Query(fmt::format(
        "SELECT max(__silt_logged) FILTER ({0} = '{1}'), count(__silt_lacks), count_if({0} = '{2}' "
        "AND {3}), to_json(list_distinct(flatten(list(DISTINCT __silt_lacks)))), "
        "max(__silt_logged), max(__silt_ms) FILTER (__silt_logged > {5}), "
        "count(__silt_order), count(__silt_keeps_all) FROM {4}",
        table::kChangeTypeColumn, kTruncate, table::kDelete, LacksKey(), events_.sql(),
        batch_.memory.highest))[0];
    highest_ = engine::IntegerOf(found[4]);
    latest_ms_ = engine::IntegerOf(found[5]);
    has_order_ = engine::IntegerOf(found[6]) > 0;
    keeps_all_ = keeps_all_ || engine::IntegerOf(found[7]) > 0;
    last_truncation_ = found[0] ? engine::IntegerOf(found[0]) : -1;
    may_lack_ = engine::IntegerOf(found[1]) > 0;
    if (engine::IntegerOf(found[2]) > 0) {
      throw Error(
          "an event that deletes a row does not show its {}, so the row cannot be found. Use the "
          "source table's primary key.",
          Join(key_, ", "));
    }
    const Json names = Json::parse(found[3].value_or("[]"));
    has_lacks_ = !names.empty();
    std::ranges::copy_if(columns_, std::back_inserter(lacking_), [&](const schema::Field& column) {
      const bool is_lacked = std::ranges::count(names, Json(Lower(column.name))) > 0 &&
                             column.type.id != schema::TypeId::kVoid;
      return (keeps_all_ || is_lacked) && !IsKey(column.name) &&
             column.name != table::kRescuedColumn;
    });
    if (!keeps_all_ && !lacking_.empty()) {
      events_ = WithMovedValues(session_, events_, State(), key_, lacking_);
    }
  }

  // A mirror shows only each key's last event.
  void CheckValuesAreKnown() const {
    std::vector<std::string> read;
    for (const schema::Field& column : lacking_) {
      if (IsRead(column.name)) {
        read.push_back(Lower(column.name));
      }
    }
    if (read.empty()) {
      return;
    }
    const std::string unfilled = fmt::format("list_intersect(__silt_unfilled, {}::JSON::VARCHAR[])",
                                             engine::QuoteText(ToText(read)));
    const std::string first = fmt::format(
        "FROM {0} QUALIFY __silt_arrival >= 0 AND len({1}) > 0 AND (NOT {2} OR __silt_at = "
        "max(__silt_at) OVER (PARTITION BY {3})) ORDER BY __silt_arrival LIMIT 1",
        ranked_.sql(), unfilled, batch_.consumer.kind.mirrors_source(), keys_);
    const auto found = session_.Query(
        fmt::format("SELECT array_to_string(list_sort({}), ', ') {}", unfilled, first));
    if (!found.empty()) {
      throw UnknownRow(
          "an event for {} leaves out {}, and no event so far has that row's values. {} {}To store "
          "NULL for such values instead, set on_unknown_row accept.",
          session_.ShowRows(fmt::format("SELECT {} {}", keys_, first), 1)[0],
          found[0][0].value_or(""), kLateEventsRemedy,
          batch_.consumer.kind.mirrors_source()
              ? "Otherwise have the connector send a snapshot of the table. "
              : "");
    }
  }

  int64_t FirstChange() const {
    return session_.QueryInteger(fmt::format(
        "SELECT coalesce(min(place), -1) FROM (SELECT __silt_after AS place FROM {0} UNION ALL "
        "SELECT {1}) WHERE place > (SELECT coalesce(max(__silt_logged), -1) FROM {0} WHERE "
        "__silt_after IS NULL)",
        events_.sql(), batch_.memory.first_change));
  }

  // DMS caches the changes that are made during a full load, and sends them right after it.
  int64_t EndOfCachedChanges() const {
    // Messages count in microseconds, and files in nanoseconds.
    constexpr int64_t kLeastNanos = 100'000'000'000'000'000;
    return first_change_ + (kMillisPerHour * (first_change_ < kLeastNanos ? 1000 : 1'000'000));
  }

  // Without a before image, DMS shows a change of key as an update of a row that its full load did
  // not have. Two things look the same, and end with the row's deletion: the cached changes of a
  // row that was deleted before the load had reached it, and a deleted row's changes that are sent
  // again.
  void CheckKeysAreKnown() const {
    if (batch_.settings.producer != Producer::kDms) {
      return;
    }
    const std::vector<std::string> found = session_.ShowRows(
        fmt::format(
            "SELECT {0} FROM (FROM (SELECT {0}, {2}, __silt_at, __silt_arrival, __silt_deletes, "
            "__silt_is_copy FROM {1} WHERE __silt_is_new UNION ALL SELECT {0}, NULL, __silt_at, "
            "-1, __silt_deletes, false FROM {6}) WINDOW w AS (PARTITION BY {0} ORDER BY __silt_at, "
            "__silt_arrival), later AS (w ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING) "
            "QUALIFY {2} = '{3}' AND lag(__silt_deletes) OVER w IS NOT FALSE AND "
            "NOT bool_or(__silt_is_copy) OVER later AND NOT (bool_or(__silt_deletes) OVER later "
            "AND "
            "(__silt_at <= {9} OR lag(__silt_deletes) OVER w IS TRUE))) s ANTI JOIN (FROM {4} "
            "WHERE {2} = '{7}') k ON {8} AND "
            "s.__silt_at = k.__silt_logged WHERE s.__silt_arrival - 1 NOT IN (SELECT "
            "__silt_arrival FROM {4} WHERE {2} = '{5}')",
            keys_, ranked_.sql(), table::kChangeTypeColumn, table::kPostimage, events_.sql(),
            table::kPreimage, earlier_.sql(), table::kInsert,
            table::KeyCondition(session_, key_, "s", "k", events_.sql()), EndOfCachedChanges()),
        1);
    if (found.empty() ||
        session_
            .Query(fmt::format("SELECT 1 FROM {} WHERE __silt_copied IS NOT NULL UNION ALL "
                               "SELECT 1 FROM {} WHERE __silt_copied IS NOT NULL LIMIT 1",
                               ranked_.sql(), State()))
            .empty()) {
      return;
    }
    throw UnknownRow(
        "an update is for {}, and there is no such row. Either events are missing, or the row's "
        "key has changed and its old key is unknown. {} Otherwise have DMS reload the table, with "
        "the task's BeforeImageSettings if it writes to a stream. To add such a row and keep any "
        "old one, set on_unknown_row accept.",
        found[0], kLateEventsRemedy);
  }

  // What a connector repeats is no later than what it has sent before. An event that is, and still
  // lies before its key's last one, comes from another log.
  void CheckLogGoesOn() const {
    constexpr int64_t kClockSlackMillis = 60'000;
    const Memory& memory = batch_.memory;
    if (memory.latest_ms == 0) {
      return;
    }
    const auto found = session_.Query(fmt::format(
        "SELECT coalesce(e.__silt_order, e.__silt_logged::VARCHAR), coalesce(s.__silt_order, "
        "s.__silt_at::VARCHAR) FROM {} e JOIN {} s ON {} WHERE e.__silt_ms > {} AND "
        "coalesce(e.__silt_order < s.__silt_order, greatest(e.__silt_logged, e.__silt_after) < "
        "s.__silt_at) AND e.__silt_logged IS NOT NULL LIMIT 1",
        events_.sql(), earlier_.sql(),
        table::KeyCondition(session_, key_, "e", "s", earlier_.sql()),
        memory.latest_ms + kClockSlackMillis));
    if (!found.empty()) {
      throw Error(
          "the source's log has started over, as after a failover or a restore: a new event has "
          "the position {}, and its key was at {}. Have the connector take a snapshot, and rebuild "
          "the model with --full-refresh from where that begins.",
          found[0][0].value_or(""), found[0][1].value_or(""));
    }
  }

  // GoldenGate's initial load may come through another trail than the changes, and in the same
  // batch or minute. Within one trail, what lies before an event that has been read is no later
  // than all.
  void CheckOneTrail() const {
    if (batch_.settings.producer != Producer::kGoldenGate) {
      return;
    }
    const auto found = session_.Query(fmt::format(
        "SELECT __silt_logged, max(__silt_logged) OVER w AS __silt_reached FROM (SELECT {0}, "
        "__silt_logged, __silt_ms, __silt_arrival FROM {1} UNION ALL SELECT {0}, __silt_at, {2}, "
        "-1 FROM {3}) WINDOW w AS (PARTITION BY {0} ORDER BY __silt_arrival ROWS BETWEEN UNBOUNDED "
        "PRECEDING AND 1 PRECEDING) QUALIFY __silt_logged < __silt_reached AND __silt_ms > "
        "greatest(max(__silt_ms) OVER w, {2}) AND greatest(max(__silt_ms) OVER w, {2}) > 0 LIMIT 1",
        keys_, events_.sql(), batch_.memory.latest_ms, earlier_.sql()));
    if (!found.empty()) {
      throw Error(
          "the messages come from more than one trail: a new one has the pos {}, and its key was "
          "at {}. Send the initial load through the trail of the changes, and rebuild the model "
          "with --full-refresh from where that begins.",
          found[0][0].value_or(""), found[0][1].value_or(""));
    }
  }

  // The batch's events. A preimage deletes its key, unless the postimage then takes its place.
  std::string Fresh() {
    std::string fresh = fmt::format(
        "SELECT *, __silt_after IS NULL AS __silt_is_copy, {0} IN ('{1}', '{2}') AS __silt_deletes "
        "FROM {3} WHERE {0} <> '{4}' AND (__silt_logged > {5}) IS NOT FALSE AND NOT ({0} = '{2}' "
        "AND {6})",
        table::kChangeTypeColumn, table::kDelete, table::kPreimage, events_.sql(), kTruncate,
        floor_, LacksKey());
    return last_truncation_ > floor_ ? fresh + " UNION ALL BY NAME " + Truncated(fresh) : fresh;
  }

  // A truncation deletes each key that has an earlier event. Later ones may have come before it,
  // through another partition. If none has, it also takes the rows that no event brought.
  std::string Truncated(const std::string& fresh) {
    if (session_.QueryInteger(fmt::format("SELECT count(*) FROM {} WHERE __silt_at > {}", State(),
                                          last_truncation_)) == 0 &&
        batch_.consumer.kind.mirrors_source()) {
      truncations = {last_truncation_};
    }
    return fmt::format(
        "SELECT DISTINCT {0}, '{1}' AS {2}, t.__silt_logged, t.__silt_logged AS __silt_after, "
        "t.__silt_arrival, 0::BIGINT AS __silt_digest, false AS __silt_is_copy, true AS "
        "__silt_deletes FROM (SELECT {3}, __silt_logged FROM ({4}) UNION ALL SELECT {3}, __silt_at "
        "FROM ({5}) WHERE NOT __silt_deletes) e JOIN {6} t ON t.{2} = '{7}' AND t.__silt_logged > "
        "{8} AND e.__silt_logged < t.__silt_logged",
        table::QualifiedNames("e", key_), table::kDelete, table::kChangeTypeColumn, keys_, fresh,
        Newest("FROM " + State()), events_.sql(), kTruncate, floor_);
  }

  std::string OfKeys(const std::string& stored, const char* join, const std::string& wanted) const {
    return fmt::format("FROM {} s {} JOIN {} k ON {}", stored, join, wanted,
                       table::KeyCondition(session_, key_, "s", "k", wanted));
  }

  // With what is known of their keys, which has no change type.
  std::string WithEarlier(const std::string& fresh) {
    const std::string wanted = engine::Enclose(fresh);
    earlier_ = session_.Materialize(Newest(OfKeys(State(), "SEMI", wanted)));
    return fmt::format("{} UNION ALL BY NAME SELECT *, -1 AS __silt_arrival FROM {} {}", fresh,
                       earlier_.sql(), Adopted(wanted));
  }

  // The table has the values of rows that it held before any event told of them.
  std::string Adopted(const std::string& fresh) {
    const lake::SnapshotPtr table = lacking_.empty() || !batch_.consumer.kind.mirrors_source()
                                        ? nullptr
                                        : session_.warehouse().Pinned(batch_.target);
    const auto is_stored = [&](const std::string& name) {
      const schema::Field* stored = schema::FindField(table->schema(), name);
      return stored != nullptr &&
             schema::SameType(stored->type, schema::FindField(columns_, name)->type);
    };
    if (!table || !std::ranges::all_of(key_, is_stored)) {
      return "";
    }
    // A value that is unavailable was not NULL, so a NULL here is one that was not kept.
    std::string is_whole = "true";
    for (const schema::Field& column : lacking_) {
      is_whole += fmt::format(" AND {} IS NOT NULL", QuoteName(column.name));
    }
    const std::string known =
        fmt::format("(FROM {} WHERE __silt_keeps_all OR ({}))", earlier_.sql(), is_whole);
    int64_t unknown_count = 0;
    unknown_ = session_.Materialize(fmt::format("SELECT DISTINCT {} {} WHERE len(__silt_lacks) > 0",
                                                keys_, OfKeys(fresh, "ANTI", known)),
                                    &unknown_count);
    if (unknown_count == 0) {
      return "";
    }
    std::vector<std::string> names = key_;
    std::ranges::copy_if(schema::FieldNames(lacking_), std::back_inserter(names), is_stored);
    // Under partial updates, a NULL in the table is the row's value.
    const bool is_complete =
        keeps_all_ &&
        std::ranges::all_of(schema::FieldNames(lacking_), [&](const std::string& name) {
          return is_stored(name) || !IsRead(name);
        });
    stored_ = session_.Scan(engine::ScanSpec::Of(table));
    return fmt::format(
        "UNION ALL BY NAME SELECT {}, -1 AS __silt_at, -1 AS __silt_arrival, true AS "
        "__silt_is_copy, false AS __silt_deletes, {} AS __silt_keeps_all {}",
        engine::QuoteNames(names), is_complete, OfKeys(stored_.sql(), "SEMI", unknown_.sql()));
  }

  // A clock may step back, and a change may be older than its commit. So each event is lifted to
  // the highest position among those of its key that are earlier in the log, and one that is no
  // later than the key's stored event stays at or below that.
  std::string Aligned(const std::string& all) const {
    if (!has_order_) {
      return all;
    }
    return fmt::format(
        "SELECT * EXCLUDE (__silt_risen, __silt_kept) REPLACE (CASE WHEN __silt_order IS NULL OR "
        "__silt_arrival < 0 THEN __silt_logged WHEN __silt_order <= __silt_kept.exact THEN "
        "least(__silt_risen, __silt_kept.logged) ELSE __silt_risen END AS __silt_logged) FROM "
        "(SELECT *, max(coalesce(__silt_at, __silt_logged)) FILTER (__silt_order IS NOT NULL) OVER "
        "(PARTITION BY {0} ORDER BY __silt_order) AS __silt_risen, any_value({{exact: "
        "__silt_order, logged: coalesce(__silt_logged, __silt_at)}}) FILTER (__silt_arrival < 0 "
        "AND __silt_order IS NOT NULL) OVER (PARTITION BY {0}) AS __silt_kept FROM ({1}))",
        keys_, all);
  }

  // An event without a position or an order takes that of the one before it.
  std::string Placed(const std::string& all) const {
    return fmt::format(
        "SELECT * REPLACE (CASE WHEN __silt_arrival < 0 THEN __silt_at "
        "WHEN __silt_logged IS NULL THEN greatest(__silt_reached, {0}) "
        "WHEN __silt_logged < __silt_copied AND __silt_after >= __silt_copied THEN __silt_copied "
        "ELSE __silt_logged END AS __silt_at, __silt_is_copy AND (__silt_logged IS NOT NULL OR "
        "__silt_arrival < 0) AS __silt_is_copy) "
        "FROM (SELECT * REPLACE (max(if(__silt_is_copy AND __silt_arrival >= 0, __silt_logged, "
        "__silt_copied)) OVER w AS __silt_copied, if(__silt_arrival < 0, __silt_order, "
        "coalesce(__silt_order, max(__silt_order) OVER w)) AS __silt_order), "
        "max(coalesce(__silt_at, __silt_logged)) OVER w AS "
        "__silt_reached FROM ({1}) WINDOW w AS (PARTITION BY {2} ORDER BY __silt_arrival))",
        floor_ + 1, all, keys_);
  }

  // The last of a key's events at each position, if it counts. A kind that orders events by itself
  // also gets those that come late.
  std::string Judged(const std::string& filled) const {
    return fmt::format(
        "SELECT * REPLACE (max(__silt_copied) OVER (PARTITION BY {0}) AS __silt_copied) FROM ("
        "SELECT *, (__silt_rank > __silt_last.rank OR (__silt_rank = __silt_last.rank AND "
        "(__silt_last.is_revised OR __silt_digest IS DISTINCT FROM __silt_last.digest))) IS NOT "
        "FALSE AS __silt_is_new FROM ("
        "SELECT *, {1} AS __silt_rank, max({{rank: {1}, digest: __silt_digest, is_revised: "
        "__silt_is_revised}}) FILTER "
        "(__silt_arrival < 0) OVER (PARTITION BY {0}) AS __silt_last FROM ({2}) "
        "QUALIFY (__silt_arrival >= 0 OR __silt_is_revised) AND row_number() OVER (PARTITION BY "
        "{0}, __silt_at ORDER BY "
        "__silt_arrival < 0, {1} DESC, __silt_arrival DESC) = 1)) "
        "WHERE __silt_is_new OR ({3} AND __silt_at < __silt_last.rank.place AND "
        "coalesce(len(__silt_lacks), 0) = 0)",
        keys_, kRank, filled, batch_.consumer.kind.takes_late_events());
  }

  // Of a deleted row, an event may give made-up values beside the key.
  std::string ChangeRows() const {
    std::string values;
    for (const schema::Field& column : columns_) {
      const std::string name = QuoteName(column.name);
      values += IsKey(column.name)
                    ? name + ", "
                    : fmt::format("CASE WHEN NOT __silt_deletes THEN {0} END AS {0}, ", name);
    }
    return fmt::format(
        "SELECT {0} if(__silt_deletes, '{1}', coalesce({2}, '{6}')) AS {2}, __silt_at AS {3}{4} "
        "FROM {5}",
        values, table::kDelete, table::kChangeTypeColumn, table::kSequenceColumn,
        has_metadata_ ? ", _metadata" : "", ranked_.sql(), table::kPostimage);
  }

  EventBatch batch_;
  std::vector<std::string> key_;
  std::string keys_;
  int64_t floor_;
  bool keeps_all_;
  bool has_order_ = false;
  int64_t last_truncation_ = -1;
  int64_t highest_ = -1;
  int64_t latest_ms_ = 0;
  int64_t first_change_ = -1;
  std::vector<std::string> awaited_;
  bool may_lack_ = false;
  bool has_lacks_ = false;
  schema::Schema lacking_;  // The columns that some event of the batch lacks.
  bool has_news_ = false;
  engine::Relation earlier_;
  engine::Relation unknown_;
  engine::Relation stored_;
  engine::Relation ranked_;
};

}  // namespace

std::unique_ptr<Sequencer> SequenceByKey(const EventBatch& batch) {
  return std::make_unique<KeyedSequencer>(batch);
}

}  // namespace silt::sources::debezium
