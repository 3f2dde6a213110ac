#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/time_ranges.h"
#include "project/cron.h"
#include "project/options.h"

namespace silt::project {

// When a model is due, and how time is cut into its intervals.
struct Schedule {
  enum class Unit : uint8_t { kFiveMinute, kQuarterHour, kHalfHour, kHour, kDay, kMonth, kYear };

  TimeZone zone;
  std::optional<Cron> cron;
  Unit unit = Unit::kDay;
  std::optional<int64_t> start_micros;
  std::optional<int64_t> end_micros;  // Exclusive.
  bool allows_partials = false;

  static Schedule Read(const Clause& header);

  // The start of the interval that holds this instant.
  int64_t Floor(int64_t micros) const;
  // The start of the interval that lies `count` after that one, or before it if negative. It stops
  // at `limit_micros`.
  int64_t Step(int64_t micros, int64_t count, int64_t limit_micros) const;
  // The whole intervals that the range touches.
  TimeRange Widen(const TimeRange& range) const;
  int64_t Count(const TimeRanges& ranges) const;

  // As in "3 days, 2024-01-01 to 2024-01-04".
  std::string Show(const TimeRanges& ranges) const;
};

}  // namespace silt::project
