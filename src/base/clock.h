#pragma once

#include <chrono>
#include <cstdint>
#include <ctime>
#include <optional>
#include <string>
#include <string_view>

// Instants are counted from 1970-01-01 00:00 UTC, in the unit that ends their name.
namespace silt {

inline constexpr int64_t kMicrosPerSecond = 1'000'000;
inline constexpr int64_t kMicrosPerDay = 86'400 * kMicrosPerSecond;
inline constexpr int64_t kMillisPerHour = 3'600'000;
inline constexpr int64_t kMillisPerDay = 24 * kMillisPerHour;

int64_t NowMicros();
int64_t NowMillis();

inline int64_t FloorDivide(int64_t value, int64_t divisor) {
  return (value / divisor) - (value % divisor < 0 ? 1 : 0);
}

// Nothing if the calendar has no such day.
std::optional<int32_t> DaysFromCivil(int year, int month, int day);

struct ParsedTime {
  int64_t micros = 0;  // In UTC if a zone was given.
  bool has_time = false;
  bool has_zone = false;
  bool cut = false;  // There were non-zero digits beyond the microseconds.
};

// Reads "HH:MM[:SS[.fraction]][Z|UTC|+HH[:MM]]" as a time on the given day.
std::optional<ParsedTime> ParseTimeOfDay(std::string_view text, int32_t days);

// Reads "YYYY-MM-DD", optionally followed by "T" or a space and a time of day.
std::optional<ParsedTime> ParseIsoTime(std::string_view text);

std::string FormatDate(int64_t days);
// "YYYY-MM-DDTHH:MM:SS.ffffff" in UTC, without a zone.
std::string FormatIsoTime(int64_t micros);

// What the processor-time clock of a thread or a process reads. It is 0 once that has gone.
std::chrono::nanoseconds ProcessorTime(clockid_t clock);

}  // namespace silt
