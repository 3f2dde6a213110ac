#pragma once

#include <cstdint>
#include <optional>

#include "run/planning/run_options.h"
#include "run/planning/upstream_changes.h"

namespace silt::run {

// Progress::schedule.
struct ScheduleState {
  TimeRanges done;
  // What a backfill, or news from upstream, has yet to write again.
  TimeRanges redo;
  bool is_restating = false;
  TimeRanges backfill;  // What the last backfill was asked for.
  TimeRanges last;      // What the last batch wrote.
  int64_t bytes_per_interval = 0;
  std::optional<int64_t> ran_micros;
  std::optional<int64_t> built_micros;  // When the first batch was committed.
  // Where a model without `start` began. It outlasts a rebuild.
  std::optional<int64_t> first_micros;
  // The kind, zone and unit under which the intervals were written.
  std::string cut;

  static ScheduleState FromJson(const Json& json);
  Json ToJson() const;
};

// ScheduleState::cut for the model as it is now.
std::string CutOf(const Step& step);

// The intervals between a model's start and end that it has not finished, future ones too.
TimeRanges UnfinishedIntervals(const Step& step, const table::Progress& progress);

// Which intervals one run of a model writes, and in which batches.
class IntervalPlan {
 public:
  // Throws UsageError for a backfill of a range in which the model has no finished interval.
  IntervalPlan(const Step& step, ScheduleState state, const RunOptions& options,
               const UpstreamChanges& upstream_changes, int64_t now_micros);

  const TimeRanges& todo() const { return todo_; }
  const ScheduleState& state() const { return state_; }
  // Adds the interval under way, if the model allows that. It is not marked as done.
  void AddPartial();
  // For a kind that replaces its table.
  void TakeAllAtOnce();
  // Why there is nothing to do.
  std::string IdleReason() const;

  // As many intervals as batch_size says, or as past batches suggest will fit in memory. With
  // nothing to do, an empty range.
  TimeRange NextBatch(int64_t memory_bytes) const;
  int64_t CountBatches() const;
  // The batch did not fit in memory. Returns whether the next try can be smaller.
  bool Shrink(const TimeRange& batch);
  // The state to commit with a batch that wrote so many bytes.
  ScheduleState StateAfter(const TimeRange& batch, int64_t bytes) const;
  void Advance(const TimeRange& batch, ScheduleState state);

 private:
  void PlanRun(const RunOptions& options, const UpstreamChanges& upstream_changes);
  void PlanBackfill(const Window& window);
  // With the later finished intervals, where the kind needs that.
  TimeRanges Onward(const TimeRanges& ranges) const;

  const project::Schedule& schedule_;
  project::KindTraits traits_;
  ScheduleState state_;
  int64_t now_micros_;
  TimeRange life_;  // From the model's start to its end.
  int64_t due_end_micros_ = 0;
  TimeRanges todo_;
  TimeRanges to_mark_;
  bool waits_upstream_ = false;
  int64_t most_intervals_ = INT64_MAX;
};

}  // namespace silt::run
