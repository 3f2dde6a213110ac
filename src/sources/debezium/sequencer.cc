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
    fresh_ = session_.Materialize(
        fmt::format("FROM {} ANTI JOIN ({}) USING (__silt_arrival)", events_.sql(), Repeats(batch)),
        &count);
    // A tombstone has no position, and comes after all that has been read.
    Offer({fmt::format("SELECT * REPLACE (if({0} = '{1}', '{2}', {0}) AS {0}), "
                       "coalesce(__silt_logged, if({0} = '{1}', {3}, 0)) AS {4} FROM {5}",
                       table::kChangeTypeColumn, kTombstone, table::kDelete, PastAll(batch),
                       table::kSequenceColumn, fresh_.sql()),
           {fresh_}});
  }

  void Remember(table::Change& change, Memory& memory) const override {
    if (count > 0) {
      table::StateRows(change, memory.segments, TrailColumns())
          .Add(fmt::format("SELECT {} FROM {} ORDER BY 1", TrailNames(), fresh_.sql()),
               [](const std::string& all, bool /*are_all*/) {
                 return "FROM " + all + " ORDER BY 1";
               });
    }
  }

 private:
  // A query for the arrivals of the events that an earlier one equals in place and values. But a
  // table without a key may have equal rows, which share their place in a snapshot or a bulk
  // insertion. Those are made one after the other: in one snapshot, or else sooner than a connector
  // can restart. An event that was stored without its order stands for any order.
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
    return fmt::format(
        "SELECT __silt_arrival FROM (SELECT *, bool_or(__silt_arrival < 0 AND __silt_order IS "
        "NULL) OVER alike AND __silt_order IS NOT NULL AS is_stored FROM ({} {}) WINDOW alike AS "
        "(PARTITION BY place, __silt_digest) QUALIFY count(*) OVER alike > 1) WINDOW equal AS "
        "(PARTITION BY place, __silt_digest, __silt_order ORDER BY __silt_arrival, __silt_sent) "
        "QUALIFY is_stored OR (row_number() OVER equal > 1 AND (row_number() OVER (PARTITION BY "
        "place, __silt_digest, __silt_order, __silt_sent ORDER BY __silt_arrival) = 1 AND "
        "__silt_sent <> first(__silt_sent) OVER equal AND if(__silt_after IS NULL, __silt_ms = "
        "first(__silt_ms) OVER equal, abs(__silt_sent::HUGEINT - first(__silt_sent) OVER equal) < "
        "{})) IS NOT TRUE)",
        fresh, stored, kQuickestRestartNanos);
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
