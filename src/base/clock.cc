#include "base/clock.h"

#include <fmt/format.h>

#include <chrono>

#include "base/strings.h"

namespace silt {
namespace {

bool TakeDigits(std::string_view& text, size_t count, int& value) {
  if (text.size() < count) {
    return false;
  }
  value = 0;
  for (size_t i = 0; i < count; ++i) {
    if (!IsDigit(text[i])) {
      return false;
    }
    value = (value * 10) + (text[i] - '0');
  }
  text.remove_prefix(count);
  return true;
}

bool Take(std::string_view& text, char expected) {
  if (!text.starts_with(expected)) {
    return false;
  }
  text.remove_prefix(1);
  return true;
}

bool TakeFraction(std::string_view& text, ParsedTime& time) {
  if (text.empty() || !IsDigit(text.front())) {
    return false;
  }
  for (int64_t unit = kMicrosPerSecond / 10; !text.empty() && IsDigit(text.front()); unit /= 10) {
    time.micros += unit * (text.front() - '0');
    time.cut = time.cut || (unit == 0 && text.front() != '0');
    text.remove_prefix(1);
  }
  return true;
}

bool TakeZone(std::string_view text, ParsedTime& time) {
  Take(text, ' ');
  time.has_zone = true;
  if (text == "Z" || text == "z" || text == "UTC" || text == "GMT") {
    return true;
  }
  const bool ahead = Take(text, '+');
  int hours = 0;
  int minutes = 0;
  if ((!ahead && !Take(text, '-')) || !TakeDigits(text, 2, hours)) {
    return false;
  }
  if ((Take(text, ':') || !text.empty()) && !TakeDigits(text, 2, minutes)) {
    return false;
  }
  time.micros -= (ahead ? 1 : -1) * ((hours * 60LL) + minutes) * 60 * kMicrosPerSecond;
  return text.empty() && hours < 24 && minutes < 60;
}

}  // namespace

int64_t NowMicros() {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::microseconds>(now).count();
}

int64_t NowMillis() {
  return NowMicros() / 1000;
}

std::optional<int32_t> DaysFromCivil(int year, int month, int day) {
  if (month > 12 || day > 31) {
    return std::nullopt;
  }
  const auto date = std::chrono::year(year) / month / day;
  if (!date.ok()) {
    return std::nullopt;
  }
  return static_cast<int32_t>(std::chrono::sys_days(date).time_since_epoch().count());
}

std::optional<ParsedTime> ParseTimeOfDay(std::string_view text, int32_t days) {
  int hour = 0;
  int minute = 0;
  int second = 0;
  if (!TakeDigits(text, 2, hour) && !TakeDigits(text, 1, hour)) {
    return std::nullopt;
  }
  if (!Take(text, ':') || !TakeDigits(text, 2, minute)) {
    return std::nullopt;
  }
  ParsedTime time{.has_time = true};
  if (Take(text, ':') &&
      (!TakeDigits(text, 2, second) || (Take(text, '.') && !TakeFraction(text, time)))) {
    return std::nullopt;
  }
  if (hour > 23 || minute > 59 || second > 59 || (!text.empty() && !TakeZone(text, time))) {
    return std::nullopt;
  }
  const int64_t seconds = (hour * 3600LL) + (minute * 60LL) + second;
  time.micros += (days * kMicrosPerDay) + (seconds * kMicrosPerSecond);
  return time;
}

std::optional<ParsedTime> ParseIsoTime(std::string_view text) {
  int year = 0;
  int month = 0;
  int day = 0;
  if (!TakeDigits(text, 4, year) || !Take(text, '-') || !TakeDigits(text, 2, month) ||
      !Take(text, '-') || !TakeDigits(text, 2, day)) {
    return std::nullopt;
  }
  const auto days = DaysFromCivil(year, month, day);
  if (!days) {
    return std::nullopt;
  }
  if (text.empty()) {
    return ParsedTime{.micros = *days * kMicrosPerDay};
  }
  if (!Take(text, 'T') && !Take(text, ' ')) {
    return std::nullopt;
  }
  return ParseTimeOfDay(text, *days);
}

std::string FormatDate(int64_t days) {
  const std::chrono::year_month_day date{std::chrono::sys_days(std::chrono::days(days))};
  return fmt::format("{:04}-{:02}-{:02}", static_cast<int>(date.year()),
                     static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()));
}

std::string FormatIsoTime(int64_t micros) {
  const int64_t days = FloorDivide(micros, kMicrosPerDay);
  const int64_t within_day = micros - (days * kMicrosPerDay);
  const int64_t seconds = within_day / kMicrosPerSecond;
  return fmt::format("{}T{:02}:{:02}:{:02}.{:06}", FormatDate(days), seconds / 3600,
                     seconds / 60 % 60, seconds % 60, within_day % kMicrosPerSecond);
}

std::chrono::nanoseconds ProcessorTime(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace silt
