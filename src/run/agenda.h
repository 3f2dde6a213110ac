#pragma once

#include <optional>
#include <string>

#include "run/inputs.h"
#include "run/intervals.h"

namespace silt::run {

// What a stored model is to do, and why. Working that out writes nothing and reads no rows, so
// `run` and `plan` share it. For a model with a source, that has the last word on what is new.
class Agenda {
 public:
  // Throws sources::RebuildNeeded if it must be asked again with Rebuild's orders.
  Agenda(Workspace& workspace, const Step& step, const Orders& orders);

  // The orders that answer sources::RebuildNeeded.
  static void Rebuild(const Step& step, std::string_view cause, Orders& orders);

  // Looked for when first asked for.
  const News& news();
  std::unique_ptr<sources::Feed> OpenFeed(const std::optional<TimeRange>& interval) const;
  // The parts of the definition that differ from those of the last commit.
  std::vector<std::string> EditedParts() const;

  delta::Log log;
  std::optional<int64_t> version;
  // What the next batch starts from. A table that starts over has none.
  table::Progress progress;
  bool replaces_rows = false;  // Whether the next batch does.
  bool is_full = false;
  bool is_idle = false;
  bool is_redefined = false;  // Whether an edit may change any of the table's rows.
  bool is_tick_due = false;   // Whether the model has a cron, and has not run since its last tick.
  std::vector<std::string> reasons;
  std::optional<Inputs> inputs;
  std::optional<IntervalPlan> intervals;

 private:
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
  const Orders& orders_;
  kinds::Traits traits_;
  int64_t now_micros_;
  std::optional<News> news_;
};

}  // namespace silt::run
