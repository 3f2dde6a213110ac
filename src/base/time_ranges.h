#pragma once

#include <cstdint>
#include <vector>

#include "base/json.h"

namespace silt {

// From start_micros up to but not including end_micros.
struct TimeRange {
  int64_t start_micros = 0;
  int64_t end_micros = 0;

  bool empty() const { return end_micros <= start_micros; }
  bool operator==(const TimeRange&) const = default;
};

// The years 1 to 9999.
inline constexpr TimeRange kAllTime = {-62'135'596'800'000'000, 253'402'300'799'000'000};

// A set of instants, as sorted ranges that neither touch nor overlap.
class TimeRanges {
 public:
  TimeRanges() = default;
  explicit TimeRanges(const TimeRange& range) { Add(range); }
  // Null gives the empty set.
  static TimeRanges FromJson(const Json& json);
  Json ToJson() const;

  bool empty() const { return ranges_.empty(); }
  const std::vector<TimeRange>& ranges() const { return ranges_; }
  bool operator==(const TimeRanges&) const = default;

  void Add(TimeRange range);
  TimeRanges Union(const TimeRanges& other) const;
  TimeRanges Intersection(const TimeRanges& other) const;
  TimeRanges Without(const TimeRanges& other) const;

 private:
  std::vector<TimeRange> ranges_;
};

}  // namespace silt
