#include "run/progress_summary.h"

#include "run/intervals.h"

namespace silt::run {

Json SummarizeProgress(const Step& step, const table::Progress& progress) {
  Json summary;
  for (const auto& [name, value] : progress.source.items()) {
    if (value.is_number() || name == "mark" || name == "position") {
      summary[name] = value;
    }
  }
  const TimeRanges done = ScheduleState::FromJson(progress.schedule).done;
  const TimeZone& zone = step.model.schedule.zone;
  for (const TimeRange& range : done.ranges()) {
    summary["intervals"].push_back({zone.Show(range.start_micros), zone.Show(range.end_micros)});
  }
  return summary;
}

}  // namespace silt::run
