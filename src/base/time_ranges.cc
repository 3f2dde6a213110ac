#include "base/time_ranges.h"

#include <algorithm>

namespace silt {

TimeRanges TimeRanges::FromJson(const Json& json) {
  TimeRanges set;
  for (const Json& pair : json) {
    set.Add({pair.at(0), pair.at(1)});
  }
  return set;
}

Json TimeRanges::ToJson() const {
  Json json = Json::array();
  for (const TimeRange& range : ranges_) {
    json.push_back({range.start_micros, range.end_micros});
  }
  return json;
}

void TimeRanges::Add(TimeRange range) {
  if (range.empty()) {
    return;
  }
  const auto first =
      std::ranges::lower_bound(ranges_, range.start_micros, {}, &TimeRange::end_micros);
  auto last = first;
  for (; last != ranges_.end() && last->start_micros <= range.end_micros; ++last) {
    range = {std::min(range.start_micros, last->start_micros),
             std::max(range.end_micros, last->end_micros)};
  }
  ranges_.insert(ranges_.erase(first, last), range);
}

TimeRanges TimeRanges::Union(const TimeRanges& other) const {
  TimeRanges set = *this;
  for (const TimeRange& range : other.ranges_) {
    set.Add(range);
  }
  return set;
}

TimeRanges TimeRanges::Intersection(const TimeRanges& other) const {
  return Without(Without(other));
}

TimeRanges TimeRanges::Without(const TimeRanges& other) const {
  TimeRanges set;
  for (TimeRange rest : ranges_) {
    for (const TimeRange& hole : other.ranges_) {
      set.Add({rest.start_micros, std::min(rest.end_micros, hole.start_micros)});
      rest.start_micros = std::max(rest.start_micros, hole.end_micros);
    }
    set.Add(rest);
  }
  return set;
}

}  // namespace silt
