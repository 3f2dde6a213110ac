// APPEND with a key: of rows that share it and come within the watermark, only the first is added.

#include "base/strings.h"
#include "base/units.h"
#include "kinds/event_time.h"
#include "table/rescued.h"
#include "table/state_rows.h"

namespace silt::kinds {
namespace {

class FirstSeenStage final : public TimedStage {
 public:
  FirstSeenStage(const EventClock& clock, const project::Option& key, const StageRequest& request)
      : TimedStage(clock, request, {{"unique_key", Lower(Join(SourceExpressions(key), ","))}}),
        delay_micros_(*clock.delay_micros()) {
    std::vector<std::string> values = SourceExpressions(key);
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] += fmt::format(" AS __silt_key_{}", i);
    }
    const std::string keys = Join(values, ", ");
    try {
      kept_columns_ = session_.Describe(fmt::format("SELECT {} FROM {}", keys, batch_.sql()));
    } catch (const engine::SqlError& error) {
      key.place().Fail(fmt::format("unique_key is not in @source: {}", error.what()));
    }
    table::RefuseRescuedKeys(session_, keys, columns_, batch_.sql());
    std::string same_key;
    const std::vector<std::string> names = schema::FieldNames(kept_columns_);
    for (const std::string& name : names) {
      same_key += fmt::format(" AND r.{0} IS NOT DISTINCT FROM k.{0}", name);
    }
    kept_columns_.push_back({kTimeColumn, {schema::TypeId::kLong}});
    // What repeats a known key is neither new nor late.
    batch_ = session_.Materialize(fmt::format(
        "FROM (SELECT *, {0} FROM {1}) r ANTI JOIN {2} k ON k.{3} > {4} {5}", keys, batch_.sql(),
        Kept("keys", kept_columns_), kTimeColumn, old_watermark_ - delay_micros_, same_key));
    RejectLate(fmt::format("{} <= {}", kTimeColumn, old_watermark_));
    first_ = session_.Materialize(
        fmt::format("FROM {0} WHERE {1} > {2} QUALIFY row_number() OVER (PARTITION BY {3} ORDER BY "
                    "{1}) = 1",
                    batch_.sql(), kTimeColumn, old_watermark_, Join(names, ", ")),
        &count_);
    source = session_.AsSource({"FROM " + first_.sql()}, columns_, has_metadata_);
  }

  table::RowCounts Write(table::Change& change, const Rows& rows,
                         table::KindState& state) const override {
    SaveMarks(state);
    if (count_ > 0) {
      table::StateRows(change, state.segments["keys"], kept_columns_)
          .Add(table::StateRows::Storing(kept_columns_, "FROM " + first_.sql()),
               [&](const std::string& keys, bool /*are_all*/) {
                 return fmt::format("FROM {} WHERE {} > {}", keys, kTimeColumn,
                                    new_watermark_ - delay_micros_);
               });
    }
    return AppendRows(change, rows);
  }

 private:
  int64_t delay_micros_;
  schema::Schema kept_columns_;
  engine::Relation first_;
};

class FirstSeen final : public Kind {
 public:
  explicit FirstSeen(const project::Model& model)
      : clause_(model.kind), clock_(model), key_(clause_.Require("unique_key", "event_id")) {}

  project::KindTraits traits() const override {
    return WithCommonOptions(
        clause_, {.event_time = project::EventTime::kWatermark,
                  .batch_dependence = "which rows were repeats depended on when they came"});
  }
  std::unique_ptr<Stage> Prepare(const StageRequest& request) const override {
    return std::make_unique<FirstSeenStage>(clock_, key_, request);
  }
  table::RowCounts Write(table::Change& change, const Rows& rows, table::KindState& state,
                         lake::Operation& /*operation*/) const override {
    return rows.stage->Write(change, rows, state);
  }

  std::string PurgeState(table::Change& change, table::KindState& state) const override {
    table::StateRows keys(change, state.segments["keys"]);
    const int64_t watermark = Member<int64_t>(state.marks, "watermark").value_or(kNoWatermark);
    keys.Filter(fmt::format("{} > {}", kTimeColumn, watermark - clock_.delay_micros().value_or(0)));
    const int64_t count = keys.Count();
    return count == 0 ? ""
                      : fmt::format("the keys of {}, until the watermark has passed them",
                                    Counted(count, "row"));
  }

 private:
  project::Clause clause_;
  EventClock clock_;
  project::Option key_;
};

}  // namespace

std::unique_ptr<Kind> MakeFirstSeen(const project::Model& model) {
  if (model.kind.Find("watermark") == nullptr) {
    model.kind.place().Fail(
        "APPEND drops repeats only within a watermark. Add one, as in watermark '10 minutes', or "
        "use kind INCREMENTAL_BY_UNIQUE_KEY.");
  }
  return std::make_unique<FirstSeen>(model);
}

}  // namespace silt::kinds
