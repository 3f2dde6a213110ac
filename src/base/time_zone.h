#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "base/clock.h"

namespace silt {

// A local time is what the zone's clocks show, counted in microseconds as if it were UTC.
class TimeZone {
 public:
  TimeZone() = default;  // UTC
  // By its IANA name, such as Europe/Berlin.
  static std::optional<TimeZone> Find(const std::string& name);

  std::string name() const;
  int64_t ToLocal(int64_t micros) const;
  // The first instant at which the clocks show this time or, if they skip it, a later one.
  int64_t FromLocal(int64_t local_micros) const;
  // A time that names no zone is local.
  int64_t Resolve(const ParsedTime& time) const;
  // The local time, without the parts that are zero, as in "2024-01-15" or "2024-01-15 09:30".
  std::string Show(int64_t micros) const;

 private:
  const std::chrono::time_zone* zone_ = nullptr;
};

}  // namespace silt
