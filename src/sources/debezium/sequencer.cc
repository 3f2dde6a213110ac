#include "sources/debezium/sequencer.h"

#include "sources/debezium/event_columns.h"
#include "table/state_rows.h"

namespace silt::sources::debezium {
namespace {

schema::Schema TrailColumns() {
  return {{"__silt_logged", {schema::TypeId::kLong}},
          {"__silt_digest", {schema::TypeId::kLong}},
          {"__silt_order", {schema::TypeId::kString}}};
}

class Trail final : public Sequencer {
 public:
  explicit Trail(const EventBatch& batch) : Sequencer(batch) {
    const std::string seen =
        batch.memory.segments.empty()
            ? ""
            : fmt::format(
                  "ANTI JOIN {} s ON e.__silt_logged = s.__silt_logged AND e.__silt_digest = "
                  "s.__silt_digest AND (e.__silt_order = s.__silt_order) IS NOT FALSE",
                  table::StateRows::Read(session_, batch.target, batch.memory.segments,
                                         TrailColumns()));
    fresh_ = session_.Materialize(
        fmt::format(
            "FROM {} e {} QUALIFY e.__silt_logged IS NULL OR row_number() OVER (PARTITION BY "
            "e.__silt_logged, e.__silt_digest, e.__silt_order ORDER BY __silt_arrival) = 1",
            events_.sql(), seen),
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
          .Add(fmt::format("SELECT __silt_logged, __silt_digest, __silt_order FROM {} ORDER BY 1",
                           fresh_.sql()),
               [](const std::string& all, bool /*are_all*/) {
                 return "FROM " + all + " ORDER BY 1";
               });
    }
  }

 private:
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
                                    table::StateRows::Read(batch.target, batch.memory.segments));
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
