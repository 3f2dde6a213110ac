// WINDOWED: aggregates over windows of event time, which close as a watermark passes them.

#include "base/strings.h"
#include "base/units.h"
#include "kinds/windows.h"
#include "table/state_rows.h"

namespace silt::kinds {
namespace {

class Windowed final : public Kind {
 public:
  explicit Windowed(const project::Model& model) : clock_(model), rule_{model} {
    const project::Clause& clause = model.kind;
    const std::vector<std::string> modes = {"append", "update", "complete"};
    rule_.mode = static_cast<OutputMode>(
        std::ranges::find(modes, clause.Choice("output_mode", modes)) - modes.begin());
    if (rule_.mode == OutputMode::kAppend) {
      clause.Require("watermark", "'10 minutes'");
    }
    const std::string query = Lower(model.query);
    if (!model.facts.gatherings.empty() && query.find("window_start") == std::string::npos &&
        query.find("window_end") == std::string::npos) {
      clause.place().Fail(
          "the query aggregates without window_start or window_end, so it would mix whichever "
          "windows a batch holds. Group by one of them.");
    }
    if (const project::Option* gap = clause.Find("gap")) {
      clause.Refuse({"size", "slide"}, "beside gap, which makes sessions");
      rule_.gap_micros = DurationMicros(*gap);
      return;
    }
    clause.Refuse({"session_key"}, "without gap");
    rule_.slide_micros = rule_.size_micros = DurationMicros(clause.Require("size", "'5 minutes'"));
    if (const project::Option* slide = clause.Find("slide")) {
      rule_.slide_micros = DurationMicros(*slide);
      if (rule_.slide_micros > rule_.size_micros) {
        slide->place().Fail("slide is longer than size, so rows between the windows would be lost");
      }
    }
  }

  project::KindTraits traits() const override {
    const bool is_complete = rule_.mode == OutputMode::kComplete;
    return WithCommonOptions(
        rule_.model.kind,
        {.mode = rule_.mode == OutputMode::kAppend ? project::WriteMode::kAppend
                                                   : project::WriteMode::kUpdateWindows,
         .event_time = project::EventTime::kWindows,
         .batch_dependence = is_complete || !clock_.delay_micros()
                                 ? nullptr
                                 : "which rows were late depended on when they came"});
  }

  bool IsDue(const table::KindState& state, int64_t now_micros) const override {
    return rule_.mode != OutputMode::kComplete && clock_.IsDue(state.marks, now_micros);
  }

  std::unique_ptr<Stage> Prepare(const StageRequest& request) const override {
    return (rule_.gap_micros > 0 ? StageSessions : StageFixedWindows)(rule_, clock_, request);
  }

  table::RowCounts Write(table::Change& change, const Rows& rows, table::KindState& state,
                         lake::Operation& /*operation*/) const override {
    return rows.stage->Write(change, rows, state);
  }

  std::string PurgeState(table::Change& change, table::KindState& state) const override {
    table::StateRows rows(change, state.segments["rows"]);
    // The rows of a closed session go at once, but those of fixed windows only when there are many.
    if (const Json shape = Member<Json>(state.marks, "shape").value_or(Json::object());
        shape.value("size", int64_t{0}) > 0 &&
        shape.at("output_mode") != static_cast<int>(OutputMode::kComplete)) {
      rows.Filter(fmt::format(
          "{} >= {}", kTimeColumn,
          FirstOpenStart(state.marks.at("watermark"), shape.at("size"), shape.at("slide"))));
    }
    const int64_t count = rows.Count();
    return count == 0 ? "" : Counted(count, "source row") + " of windows that are still open";
  }

 private:
  EventClock clock_;
  WindowRule rule_;
};

}  // namespace

std::unique_ptr<Kind> MakeWindowed(const project::Model& model) {
  model.kind.Allow({"time_column", "watermark", "size", "slide", "gap", "session_key",
                    "output_mode", "max_ahead", "idle_timeout", "disable_restatement"});
  return std::make_unique<Windowed>(model);
}

}  // namespace silt::kinds
