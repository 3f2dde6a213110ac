#pragma once

#include <bitset>
#include <cstdint>
#include <string_view>

#include "base/time_zone.h"

namespace silt::project {

// The times at which a model is due: five fields as in crontab, or @hourly and its kin.
class Cron {
 public:
  // Throws Error, with the cause, if `text` is no schedule or one that never ticks.
  explicit Cron(std::string_view text);

  // The last tick at or before `micros`. One that a clock change skips falls at the change, and one
  // of a fixed hour that it repeats counts once.
  int64_t LastTick(int64_t micros, const TimeZone& zone) const;
  // Of the times between ticks, without clock changes.
  int64_t shortest_gap_micros() const { return shortest_gap_micros_; }
  int64_t longest_gap_micros() const { return longest_gap_micros_; }

 private:
  using Values = std::bitset<60>;

  bool TicksOn(int64_t days) const;
  int64_t LastLocalTick(int64_t local_micros) const;

  Values minutes_;
  Values hours_;
  Values days_;
  Values months_;
  Values weekdays_;
  // Where both kinds of day are restricted, either one is enough.
  bool takes_either_day_ = false;
  int64_t shortest_gap_micros_ = INT64_MAX;
  int64_t longest_gap_micros_ = 0;
};

}  // namespace silt::project
