#include "run/planning/intervals.h"

#include <algorithm>

namespace silt::run {
namespace {

// With no `start`, a model begins where it first began, or else with `fallback_micros`.
TimeRange LifeOf(const project::Schedule& schedule, const ScheduleState& state,
                 int64_t fallback_micros) {
  const int64_t start =
      schedule.start_micros.value_or(state.first_micros.value_or(fallback_micros));
  return {schedule.Floor(start), schedule.end_micros
                                     ? schedule.Widen({start, *schedule.end_micros}).end_micros
                                     : kAllTime.end_micros};
}

TimeRanges Widened(const project::Schedule& schedule, const TimeRanges& ranges) {
  TimeRanges whole;
  for (const TimeRange& range : ranges.ranges()) {
    whole.Add(schedule.Widen(range));
  }
  return whole;
}

}  // namespace

ScheduleState ScheduleState::FromJson(const Json& json) {
  if (!json.is_object()) {
    return {};
  }
  const auto ranges = [&](const char* name) { return TimeRanges::FromJson(json.at(name)); };
  return {.done = ranges("done"),
          .redo = ranges("redo"),
          .is_restating = json.at("is_restating"),
          .backfill = ranges("backfill"),
          .last = ranges("last"),
          .bytes_per_interval = json.at("bytes_per_interval"),
          .ran_micros = Member<int64_t>(json, "ran_at"),
          .built_micros = Member<int64_t>(json, "built_at"),
          .first_micros = Member<int64_t>(json, "first"),
          .cut = json.at("cut")};
}

Json ScheduleState::ToJson() const {
  Json json = {{"done", done.ToJson()},        {"redo", redo.ToJson()},
               {"is_restating", is_restating}, {"backfill", backfill.ToJson()},
               {"last", last.ToJson()},        {"bytes_per_interval", bytes_per_interval}};
  json["cut"] = cut;
  SetIfPresent(json, "first", first_micros);
  SetIfPresent(json, "ran_at", ran_micros);
  SetIfPresent(json, "built_at", built_micros);
  return json;
}

std::string CutOf(const Step& step) {
  const project::Schedule& schedule = step.model.schedule;
  return fmt::format("{} {} {}", step.model.kind.name(), schedule.zone.name(),
                     static_cast<int>(schedule.unit));
}

TimeRanges UnfinishedIntervals(const Step& step, const table::Progress& progress) {
  const ScheduleState state = ScheduleState::FromJson(progress.schedule);
  return TimeRanges(LifeOf(step.model.schedule, state, 0)).Without(state.done).Union(state.redo);
}

IntervalPlan::IntervalPlan(const Step& step, ScheduleState state, const RunOptions& options,
                           const UpstreamChanges& upstream_changes, int64_t now_micros)
    : schedule_(step.model.schedule),
      traits_(step.kind->traits()),
      state_(std::move(state)),
      now_micros_(now_micros) {
  const TimeZone& zone = schedule_.zone;
  const int64_t yesterday =
      (FloorDivide(zone.ToLocal(now_micros), kMicrosPerDay) - 1) * kMicrosPerDay;
  life_ = LifeOf(schedule_, state_, zone.FromLocal(yesterday));
  if (options.window && !schedule_.start_micros) {
    life_.start_micros =
        std::min(life_.start_micros, schedule_.Floor(options.window->In(zone).start_micros));
  }
  state_.first_micros = life_.start_micros;
  state_.cut = CutOf(step);
  traits_.batch_size = step.batch_size();
  // Its rows for an interval may rest on those before.
  if (step.model.self_line) {
    traits_.redo = traits_.redo == project::Redo::kRepeatsRows
                       ? traits_.redo
                       : project::Redo::kOverwritesLaterRows;
  }
  const bool waits_for_tick = schedule_.cron && !options.window;
  due_end_micros_ = std::min(
      life_.end_micros,
      schedule_.Floor(waits_for_tick ? schedule_.cron->LastTick(now_micros, zone) : now_micros));
  if (options.trial) {
    todo_ = options.trial->intervals;
    return;
  }
  if (traits_.redo != project::Redo::kRepeatsRows && !traits_.keeps_history) {
    const TimeRanges stale =
        Widened(schedule_, upstream_changes.rewritten.Intersection(state_.done));
    state_.redo = state_.redo.Union(Onward(stale));
    state_.is_restating =
        state_.is_restating ||
        (!stale.empty() && (upstream_changes.restated || upstream_changes.rebuilt));
  }
  if (options.role == RunOptions::Role::kBackfill) {
    PlanBackfill(*options.window);
  } else if (options.role == RunOptions::Role::kRun) {
    PlanRun(options, upstream_changes);
  }
  todo_ = todo_.Union(state_.redo);
}

TimeRanges IntervalPlan::Onward(const TimeRanges& ranges) const {
  if (ranges.empty() || traits_.redo != project::Redo::kOverwritesLaterRows) {
    return ranges;
  }
  const TimeRanges later({ranges.ranges()[0].start_micros, kAllTime.end_micros});
  return ranges.Union(state_.done.Intersection(later));
}

void IntervalPlan::PlanRun(const RunOptions& options, const UpstreamChanges& upstream_changes) {
  const bool can_redo = traits_.redo != project::Redo::kRepeatsRows;
  to_mark_ = TimeRanges({life_.start_micros, due_end_micros_});
  if (options.window) {
    to_mark_ =
        to_mark_.Intersection(TimeRanges(schedule_.Widen(options.window->In(schedule_.zone))));
  }
  // History must be written in order.
  if (traits_.keeps_history && traits_.is_keyed() && !to_mark_.empty()) {
    to_mark_.Add({life_.start_micros, to_mark_.ranges()[0].start_micros});
  }
  if (!options.window || !can_redo) {
    to_mark_ = to_mark_.Without(state_.done);
  }
  // What cannot be written again must not be written before its input is there.
  if (!can_redo || traits_.keeps_history) {
    const TimeRanges early = Widened(schedule_, to_mark_.Intersection(upstream_changes.unfinished));
    waits_upstream_ = !early.empty();
    to_mark_ = to_mark_.Without(early);
  }
  state_.is_restating |= options.window && !to_mark_.Intersection(state_.done).empty();
  // What is done may have been cut in another zone or unit.
  todo_ = can_redo ? Widened(schedule_, to_mark_) : to_mark_;
  for (const TimeRange& range : to_mark_.ranges()) {
    todo_.Add({schedule_.Step(range.start_micros, -traits_.lookback, life_.start_micros),
               range.start_micros});
  }
  // Recorded, so that a run that is cut short is made up for.
  state_.redo = state_.redo.Union(Onward(todo_).Without(todo_));
}

void IntervalPlan::PlanBackfill(const Window& window) {
  const TimeRanges possible({life_.start_micros, due_end_micros_});
  const TimeRanges wanted =
      possible.Intersection(TimeRanges(schedule_.Widen(window.In(schedule_.zone))));
  if (wanted.empty()) {
    throw UsageError("the range holds none of the model's finished intervals, which are {}.",
                     possible.empty() ? "none yet" : schedule_.Show(possible));
  }
  if (wanted != state_.backfill || state_.redo.empty()) {
    state_.redo = state_.redo.Union(Onward(wanted));
  }
  state_.backfill = wanted;
  state_.is_restating = true;
}

void IntervalPlan::AddPartial() {
  if (schedule_.allows_partials) {
    todo_.Add({std::max(life_.start_micros, due_end_micros_),
               std::min(life_.end_micros, schedule_.Widen({0, now_micros_}).end_micros)});
  }
}

void IntervalPlan::TakeAllAtOnce() {
  to_mark_ = todo_ = TimeRanges({life_.start_micros, due_end_micros_});
  state_ = {.first_micros = state_.first_micros, .cut = state_.cut};
}

std::string IntervalPlan::IdleReason() const {
  if (waits_upstream_) {
    return "a model that it reads has yet to finish the next interval";
  }
  if (due_end_micros_ >= life_.end_micros) {
    return "it has reached its end";
  }
  const int64_t next = std::max(life_.start_micros, due_end_micros_);
  return fmt::format("no interval is due; the next begins at {}", schedule_.zone.Show(next));
}

TimeRange IntervalPlan::NextBatch(int64_t memory_bytes) const {
  if (todo_.empty()) {
    return {life_.start_micros, life_.start_micros};
  }
  // Parquet is some four times smaller than its rows are in memory, and a batch may take half.
  const int64_t fitting = state_.bytes_per_interval == 0
                              ? INT64_MAX
                              : std::max<int64_t>(memory_bytes / 8 / state_.bytes_per_interval, 1);
  const TimeRange& range = todo_.ranges()[0];
  const int64_t count = traits_.batch_size.value_or(std::min(fitting, most_intervals_));
  return {range.start_micros, schedule_.Step(range.start_micros, count, range.end_micros)};
}

int64_t IntervalPlan::CountBatches() const {
  int64_t batches = 0;
  for (const TimeRange& range : todo_.ranges()) {
    const int64_t count = schedule_.Count(TimeRanges(range));
    batches += ((count - 1) / traits_.batch_size.value_or(count)) + 1;
  }
  return batches;
}

bool IntervalPlan::Shrink(const TimeRange& batch) {
  most_intervals_ = schedule_.Count(TimeRanges(batch)) / 2;
  return most_intervals_ > 0 && !traits_.batch_size && !traits_.replaces_table();
}

ScheduleState IntervalPlan::StateAfter(const TimeRange& batch, int64_t bytes) const {
  ScheduleState next = state_;
  next.last = TimeRanges(batch);
  next.done = next.done.Union(to_mark_.Intersection(next.last));
  next.redo = next.redo.Without(next.last);
  next.is_restating = next.is_restating && !todo_.Without(next.last).empty();
  if (bytes > 0 && !batch.empty()) {
    next.bytes_per_interval =
        std::max(1 + (bytes / schedule_.Count(next.last)), next.bytes_per_interval / 2);
  }
  return next;
}

void IntervalPlan::Advance(const TimeRange& batch, ScheduleState state) {
  todo_ = todo_.Without(TimeRanges(batch));
  state_ = std::move(state);
}

}  // namespace silt::run
