// Tumbling and sliding windows, which begin at multiples of the slide, counted from 1970.

#include "base/clock.h"
#include "kinds/windows.h"
#include "table/state_rows.h"

namespace silt::kinds {
namespace {

class FixedWindows final : public WindowStage {
 public:
  FixedWindows(const WindowRule& rule, const EventClock& clock, const StageRequest& request)
      : WindowStage(rule, clock, request),
        was_open_(FirstOpen(old_watermark_)),
        is_open_(FirstOpen(new_watermark_)),
        fresh_(Fresh(From(was_open_))) {
    RejectLate(fmt::format("{} < {}", kTimeColumn, was_open_));
    if (rule.mode == OutputMode::kAppend) {
      is_idle_ = is_open_ == was_open_;
      Offer(Starting(was_open_, is_open_ - rule.slide_micros));
      return;
    }
    starts_ = session_.Materialize(
        fmt::format("SELECT DISTINCT __silt_start FROM ({}) WHERE __silt_start >= {}",
                    Windowed(fresh_), was_open_));
    const engine::Row range =
        session_.Query("SELECT min(__silt_start), max(__silt_start) FROM " + starts_.sql())[0];
    is_idle_ = !range[0];
    Offer(!is_idle_ && is_whole()
              ? Starting(kNoWatermark, -kNoWatermark)
              : fmt::format("{} AND __silt_start IN (FROM {})",
                            Starting(engine::IntegerOf(range[0]), engine::IntegerOf(range[1])),
                            starts_.sql()));
  }

  table::RowCounts Write(table::Change& change, const Rows& rows,
                         table::KindState& state) const override {
    SaveMarks(state);
    const table::RowCounts counts = is_idle_ ? table::RowCounts() : Emit(change, rows);
    if (is_open_ > was_open_ && IsMostlyClosed()) {
      state.segments.erase("rows");
      Keep(change, state, fmt::format("FROM ({}) WHERE {}", All(), From(is_open_)), is_open_);
    } else if (count_ > rejected_count) {
      Keep(change, state, Fresh(From(is_open_)), is_open_);
    }
    return counts;
  }

 private:
  int64_t FirstOpen(int64_t watermark) const {
    return FirstOpenStart(watermark, rule_.size_micros, rule_.slide_micros);
  }

  static std::string From(int64_t time) { return fmt::format("{} >= {}", kTimeColumn, time); }

  // If the table does not tell which window a row is of, all are computed again.
  bool is_whole() const { return !stored_start_ && !stored_end_; }

  std::string All() const {
    return fmt::format("{} UNION ALL {}",
                       table::StateRows::Storing(HeldColumns(), "FROM " + Open()), fresh_);
  }

  std::string Windowed(const std::string& rows) const {
    const std::string last_start =
        fmt::format("{0} - ({0} % {1} + {1}) % {1}", kTimeColumn, rule_.slide_micros);
    const std::string starts =
        rule_.slide_micros == rule_.size_micros
            ? last_start
            : fmt::format("unnest(range({}, {} - {}, -{}))", last_start, kTimeColumn,
                          rule_.size_micros, rule_.slide_micros);
    return fmt::format(
        "SELECT *, __silt_start + {} AS __silt_end FROM (SELECT *, {} AS __silt_start FROM ({}))",
        rule_.size_micros, starts, rows);
  }

  // The rows of the windows whose starts lie between these two, inclusive.
  std::string Starting(int64_t first, int64_t last) const {
    const std::string rows = is_idle_
                                 ? fresh_ + " WHERE false"
                                 : fmt::format("FROM ({}) WHERE {} AND {} < {}", All(), From(first),
                                               kTimeColumn, last + rule_.size_micros);
    return fmt::format("FROM ({}) WHERE __silt_start BETWEEN {} AND {}", Windowed(rows), first,
                       last);
  }

  table::RowCounts Emit(table::Change& change, const Rows& rows) const {
    if (rule_.mode == OutputMode::kAppend) {
      return AppendRows(change, rows);
    }
    if (is_whole()) {
      return Replace(change, rows, "true");
    }
    return Replace(
        change, rows,
        fmt::format("{} IN (SELECT {} FROM {})", stored_start_ ? *stored_start_ : *stored_end_,
                    AsTime(fmt::format("__silt_start + {}", stored_start_ ? 0 : rule_.size_micros)),
                    starts_.sql()));
  }

  // Rewriting the kept rows only then costs in proportion to those that go.
  bool IsMostlyClosed() const {
    return session_.QueryInteger(fmt::format("SELECT (2 * count_if({}) < count(*))::INT FROM {}",
                                             From(is_open_), Open())) != 0;
  }

  int64_t was_open_;
  int64_t is_open_;
  std::string fresh_;
  bool is_idle_ = false;  // Whether the table stays as it is.
  engine::Relation starts_;
};

}  // namespace

std::unique_ptr<Stage> StageFixedWindows(const WindowRule& rule, const EventClock& clock,
                                         const StageRequest& request) {
  return std::make_unique<FixedWindows>(rule, clock, request);
}

int64_t FirstOpenStart(int64_t watermark, int64_t size_micros, int64_t slide_micros) {
  return (FloorDivide(watermark - size_micros, slide_micros) + 1) * slide_micros;
}

}  // namespace silt::kinds
