#include "sources/debezium/sequencer.h"

#include "base/strings.h"
#include "engine/sql/quote.h"
#include "sources/debezium/event_columns.h"
#include "table/state_rows.h"

namespace silt::sources::debezium {
namespace {

schema::Schema TrailColumns() {
  schema::Schema columns = EventColumns();
  std::erase_if(columns, [](const schema::Field& column) {
    return !ContainsIgnoreCase({"__silt_logged", "__silt_digest", "__silt_order", "__silt_ms",
                                "__silt_sent", "__silt_identity"},
                               column.name);
  });
  return columns;
}

std::string TrailNames() {
  return engine::QuoteNames(schema::FieldNames(TrailColumns()));
}

class Trail final : public Sequencer {
 public:
  explicit Trail(const EventBatch& batch) : Sequencer(batch) {
    repeats_ = session_.Materialize(Repeats(batch));
    fresh_ = session_.Materialize(
        fmt::format("FROM {} ANTI JOIN {} USING (__silt_arrival)", events_.sql(), repeats_.sql()),
        &count);
    // A tombstone has no position, and comes after all that has been read.
    Offer({fmt::format("SELECT * REPLACE (if({0} = '{1}', '{2}', {0}) AS {0}), "
                       "coalesce(__silt_logged, if({0} = '{1}', {3}, 0)) AS {4} FROM {5}",
                       table::kChangeTypeColumn, kTombstone, table::kDelete, PastAll(batch),
                       table::kSequenceColumn, fresh_.sql()),
           {fresh_}});
  }

  void Remember(table::Change& change, Memory& memory) const override {
    // What is sent again counts among the equal events that are still to come with it.
    const std::string resent = fmt::format("FROM {} WHERE is_resent", repeats_.sql());
    if (count > 0 || session_.QueryInteger("SELECT count(*) " + resent) > 0) {
      table::StateRows(change, memory.segments, TrailColumns())
          .Add(fmt::format("SELECT {0} FROM {1} UNION ALL SELECT {0} {2} ORDER BY 1", TrailNames(),
                           fresh_.sql(), resent),
               [](const std::string& all, bool /*are_all*/) {
                 return "FROM " + all + " ORDER BY 1";
               });
    }
  }

 private:
  // A query for the events that an earlier one equals in place and values. But a table without a
  // key may have equal rows, which share their place in a snapshot or a bulk insertion. Those come
  // in one delivery: in one snapshot, or sooner after each other than a connector can restart. So
  // the nth of a delivery repeats only the nth of another. An event that was stored without its
  // order stands for any order.
  std::string Repeats(const EventBatch& batch) const {
    constexpr int64_t kQuickestRestartNanos = 1'000'000'000;
    const bool has_identities =
        session_.QueryInteger("SELECT count(__silt_identity) FROM " + events_.sql()) > 0;
    const char* place =
        has_identities ? "coalesce(__silt_identity, __silt_logged)" : "__silt_logged";
    const std::string fresh = fmt::format(
        "SELECT {}, {} AS place, __silt_arrival, __silt_after FROM {} WHERE __silt_logged IS NOT "
        "NULL",
        TrailNames(), place, events_.sql());
    const std::string stored =
        batch.memory.segments.empty()
            ? ""
            : fmt::format(
                  "UNION ALL BY NAME FROM (SELECT *, {} AS place, -1 AS __silt_arrival FROM {}) "
                  "SEMI JOIN ({}) USING (place, __silt_digest)",
                  place,
                  table::StateRows::Read(session_, batch.target, batch.memory.segments,
                                         TrailColumns()),
                  fresh);
    const std::string alike = fmt::format(
        "SELECT *, bool_or(__silt_arrival < 0 AND __silt_order IS NULL) OVER alike AND "
        "__silt_order IS NOT NULL AS is_stored, bool_or(__silt_arrival >= 0 AND __silt_after IS "
        "NULL) OVER alike AS is_snapshot FROM ({} {}) WINDOW alike AS (PARTITION BY place, "
        "__silt_digest) QUALIFY count(*) OVER alike > 1",
        fresh, stored);
    constexpr const char* kEqual = "PARTITION BY place, __silt_digest, __silt_order";
    const std::string paused = fmt::format(
        "SELECT *, row_number() OVER ({0}, __silt_sent ORDER BY __silt_arrival) > 1 AS is_same, "
        "(__silt_sent::HUGEINT - lag(__silt_sent) OVER ({0} ORDER BY __silt_sent, __silt_arrival) "
        "< {1}) IS NOT TRUE AS follows_pause FROM ({2})",
        kEqual, kQuickestRestartNanos, alike);
    const std::string numbered = fmt::format(
        "SELECT *, row_number() OVER ({0}, is_same, __silt_sent IS NULL, delivery ORDER BY "
        "__silt_arrival, __silt_sent) AS number FROM (SELECT *, if(is_snapshot, __silt_ms, "
        "count_if(follows_pause) OVER ({0} ORDER BY __silt_sent)) AS delivery FROM ({1}))",
        kEqual, paused);
    return fmt::format(
        "SELECT *, NOT is_same AND __silt_sent IS NOT NULL AS is_resent FROM ({1}) QUALIFY "
        "__silt_arrival >= 0 AND (is_stored OR is_same OR row_number() OVER ({0}, is_same, number "
        "ORDER BY __silt_arrival) > 1)",
        kEqual, numbered);
  }

  int64_t PastAll(const EventBatch& batch) const {
    if (!batch.settings.has_tombstones) {
      return 0;
    }
    const engine::Row row =
        session_.Query(fmt::format("SELECT max(__silt_logged), count_if({} = '{}') FROM {}",
                                   table::kChangeTypeColumn, kTombstone, fresh_.sql()))[0];
    const int64_t earlier =
        engine::IntegerOf(row[1]) == 0 || batch.memory.segments.empty()
            ? 0
            : session_.QueryInteger("SELECT max(__silt_logged) FROM " +
                                    table::StateRows::Read(session_, batch.target,
                                                           batch.memory.segments, TrailColumns()));
    return std::max(engine::IntegerOf(row[0]), earlier) + 1;
  }

  engine::Relation repeats_;
  engine::Relation fresh_;
};

}  // namespace

Sequencer::Sequencer(const EventBatch& batch)
    : session_(batch.session),
      has_metadata_(batch.consumer.reads_metadata),
      columns_(session_.Describe("FROM " + batch.events.sql())),
      events_(session_.Materialize(fmt::format(
          "SELECT *{} FROM {}", has_metadata_ ? ", _metadata" : "", batch.events.sql()))) {
  columns_.resize(columns_.size() - EventColumns().size());
}

void Sequencer::Offer(engine::Expansion query) {
  schema::Schema offered = columns_;
  offered.push_back({table::kChangeTypeColumn, {schema::TypeId::kString}});
  offered.push_back({table::kSequenceColumn, {schema::TypeId::kLong}});
  rows = session_.AsSource(std::move(query), offered, has_metadata_);
}

std::unique_ptr<Sequencer> SequenceTrail(const EventBatch& batch) {
  return std::make_unique<Trail>(batch);
}

}  // namespace silt::sources::debezium
