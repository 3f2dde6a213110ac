#pragma once

#include <optional>
#include <string>

#include "run/planning/inputs.h"
#include "run/planning/intervals.h"

namespace silt::run {

// What a stored model is to do, and why. Working that out writes nothing and reads no rows, so
// `run` and `plan` share it. For a model with a source, that has the last word on what is new.
class Agenda {
 public:
  // Throws sources::RebuildNeeded if it must be asked again with Rebuild's orders.
  Agenda(Workspace& workspace, const Step& step, RunOptions options);

  // The orders that answer sources::RebuildNeeded.
  static void Rebuild(const Step& step, std::string_view cause, RunOptions& options);

  // Looked for when first asked for.
  const UpstreamChanges& upstream_changes();
  std::unique_ptr<sources::Feed> OpenFeed(const std::optional<TimeRange>& interval) const;
  // The parts of the definition that differ from those of the last commit.
  std::vector<std::string> EditedParts() const;

  // The options that it was given, with what an unfinished rebuild changes about them.
  const RunOptions& options() const { return options_; }
  // Whether a rebuild is to begin, and its batches must be staged.
  bool begins_staging() const;

  lake::TablePtr published;
  // Where batches are committed: the published table, or the staged one of a rebuild.
  lake::TablePtr table;
  std::vector<lake::TablePtr> rebuilds;  // All that have been left behind, stale ones too.
  bool owes_rebuild = false;             // Whether one of them is unfinished.
  std::optional<int64_t> version;
  // What the next batch starts from. A table that starts over has none.
  table::Progress progress;
  bool replaces_rows = false;  // Whether the next batch does.
  bool is_full = false;
  bool is_idle = false;
  bool is_redefined = false;  // Whether an edit may change any of the table's rows.
  bool is_tick_due = false;   // Whether the model has a cron, and has not run since its last tick.
  bool reads_whole_inputs = false;  // Whether its one batch runs the query over all of `inputs`.
  std::vector<std::string> reasons;
  std::optional<Inputs> inputs;
  std::optional<IntervalPlan> intervals;

 private:
  void TakeUpRebuild();
  void TakeUpFirstLoad();
  void LoadProgress();
  void CheckMayAdopt(std::string_view cause = "") const;
  bool WaitsForTick();
  std::optional<std::string> FindChange();
  void CheckMayContinue(const ScheduleState& state);
  void PlanIntervals();
  void PlanWholeQuery();
  void Idle(std::string reason);

  Workspace& workspace_;
  const Step& step_;
  RunOptions options_;
  project::KindTraits traits_;
  int64_t now_micros_;
  std::optional<UpstreamChanges> upstream_changes_;
};

}  // namespace silt::run
