#include "run/log/progress_summary.h"

#include "base/clock.h"
#include "base/strings.h"
#include "kinds/event_time.h"
#include "run/planning/intervals.h"

namespace silt::run {

Json SummarizeProgress(const Step& step, const table::Progress& progress) {
  Json summary;
  for (const auto& [name, value] : progress.source.items()) {
    if (value.is_number() || name == "mark" || name == "position") {
      summary[name] = value;
    }
  }
  // These serve only to recognize a server.
  if (step.source_traits().holds_database_log && summary.contains("position") &&
      summary["position"].is_object()) {
    for (const char* name : {"system", "epoch", "witness"}) {
      summary["position"].erase(name);
    }
  }
  if (const auto waiting = Member<int64_t>(progress.waiting.marks, "count")) {
    summary["waiting"] = *waiting;
  }
  if (progress.kind.marks.is_object()) {
    if (const auto watermark = Member<int64_t>(progress.kind.marks, "watermark");
        watermark > kinds::kNoWatermark) {
      summary["watermark"] = FormatIsoTime(*watermark);
    }
  }
  const TimeRanges done = ScheduleState::FromJson(progress.schedule).done;
  const TimeZone& zone = step.model.schedule.zone;
  for (const TimeRange& range : done.ranges()) {
    summary["intervals"].push_back({zone.Show(range.start_micros), zone.Show(range.end_micros)});
  }
  return summary;
}

bool HasTextMark(const Json& marks) {
  const Json mark = Member<Json>(marks, "mark").value_or(Json::array());
  return std::ranges::any_of(ToText(mark), [](char c) {
    return (IsLetter(c) && c != 'T' && c != 'Z') || static_cast<unsigned char>(c) >= 0x80;
  });
}

}  // namespace silt::run
