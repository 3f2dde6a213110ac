#include "project/cron.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/strings.h"

namespace silt::project {
namespace {

constexpr int64_t kMicrosPerMinute = 60 * kMicrosPerSecond;
constexpr int kMinutesPerDay = 1440;

struct CronField {
  const char* name;
  int lowest;
  int highest;
  std::string_view words;  // Three letters for each value, from the lowest on.

  int Value(const std::string& text) const {
    const size_t word = text.size() == 3 ? words.find(Lower(text)) : std::string::npos;
    const int64_t value = word != std::string::npos && word % 3 == 0
                              ? lowest + static_cast<int64_t>(word / 3)
                              : ParseInteger(text).value_or(-1);
    if (value < lowest || value > highest) {
      throw Error("the {} of cron is '{}', and must be from {} to {}", name, text, lowest, highest);
    }
    return static_cast<int>(value);
  }

  std::bitset<60> Read(const std::string& text) const {
    std::bitset<60> values;
    for (const std::string& item : Split(text, ',')) {
      const std::vector<std::string> parts = Split(item, '/');
      const std::vector<std::string> ends = Split(parts[0], '-');
      const bool is_any = parts[0] == "*" || parts[0] == "?";
      const int first = is_any ? lowest : Value(ends[0]);
      const int last =
          is_any || (ends.size() == 1 && parts.size() > 1) ? highest : Value(ends.back());
      const int64_t step = parts.size() > 1 ? ParseInteger(parts[1]).value_or(0) : 1;
      if (parts.size() > 2 || ends.size() > 2 || last < first || step < 1 || step > highest + 1) {
        throw Error("the {} of cron is '{}', and must be like *, 5, 1-5, 1,15 or */10", name, item);
      }
      for (int64_t value = first; value <= last; value += step) {
        values.set(value);
      }
    }
    return values;
  }
};

std::vector<std::string> CronFields(std::string_view text) {
  static const std::map<std::string, std::string> kNames = {
      {"@hourly", "0 * * * *"},  {"@daily", "0 0 * * *"},   {"@midnight", "0 0 * * *"},
      {"@weekly", "0 0 * * 0"},  {"@monthly", "0 0 1 * *"}, {"@yearly", "0 0 1 1 *"},
      {"@annually", "0 0 1 1 *"}};
  const auto named = kNames.find(Lower(Trim(text)));
  std::vector<std::string> fields = Split(named == kNames.end() ? text : named->second, ' ');
  std::erase(fields, "");
  if (fields.size() != 5) {
    throw Error(
        "cron is '{}', and must be @hourly, @daily, @weekly, @monthly, @yearly or five fields "
        "such as '30 5 * * *'",
        text);
  }
  return fields;
}

}  // namespace

Cron::Cron(std::string_view text) {
  const std::vector<std::string> fields = CronFields(text);
  minutes_ = CronField{"minute", 0, 59}.Read(fields[0]);
  hours_ = CronField{"hour", 0, 23}.Read(fields[1]);
  days_ = CronField{"day", 1, 31}.Read(fields[2]);
  months_ = CronField{"month", 1, 12, "janfebmaraprmayjunjulaugsepoctnovdec"}.Read(fields[3]);
  weekdays_ = CronField{"weekday", 0, 7, "sunmontuewedthufrisat"}.Read(fields[4]);
  weekdays_[0] = weekdays_[0] || weekdays_[7];
  const auto is_restricted = [](const std::string& field) {
    return !field.starts_with('*') && field != "?";
  };
  takes_either_day_ = is_restricted(fields[2]) && is_restricted(fields[4]);

  constexpr int kTicksToMeasure = 30;
  int64_t tick = LastLocalTick(*DaysFromCivil(2400, 1, 1) * kMicrosPerDay);
  for (int i = 0; i < kTicksToMeasure; ++i) {
    const int64_t earlier = LastLocalTick(tick - 1);
    shortest_gap_micros_ = std::min(shortest_gap_micros_, tick - earlier);
    longest_gap_micros_ = std::max(longest_gap_micros_, tick - earlier);
    tick = earlier;
  }
}

bool Cron::TicksOn(int64_t days) const {
  const std::chrono::sys_days day{std::chrono::days(days)};
  const std::chrono::year_month_day date(day);
  const bool by_date = days_[static_cast<unsigned>(date.day())];
  const bool by_weekday = weekdays_[std::chrono::weekday(day).c_encoding()];
  return months_[static_cast<unsigned>(date.month())] &&
         (takes_either_day_ ? by_date || by_weekday : by_date && by_weekday);
}

int64_t Cron::LastLocalTick(int64_t local_micros) const {
  // A 29 February falls on each weekday within 40 years.
  constexpr int kMostDays = 41 * 366;
  const int64_t today = FloorDivide(local_micros, kMicrosPerDay);
  int64_t minute = (local_micros - (today * kMicrosPerDay)) / kMicrosPerMinute;
  for (int64_t day = today; day > today - kMostDays; --day, minute = kMinutesPerDay - 1) {
    for (minute = TicksOn(day) ? minute : -1; minute >= 0; --minute) {
      if (hours_[minute / 60] && minutes_[minute % 60]) {
        return (day * kMicrosPerDay) + (minute * kMicrosPerMinute);
      }
    }
  }
  throw Error("cron names a day that no year has");
}

int64_t Cron::LastTick(int64_t micros, const TimeZone& zone) const {
  const int64_t local = zone.ToLocal(micros);
  const int64_t tick = LastLocalTick(local);
  // The second time that the clocks show this hour.
  const int64_t unshifted = micros - (local - tick);
  if (zone.FromLocal(local) < micros && hours_.count() == 24) {
    return unshifted;
  }
  if (zone.FromLocal(local) < micros) {
    const int64_t later = zone.FromLocal(LastLocalTick(local + (micros - zone.FromLocal(local))));
    if (later <= micros) {
      return later;
    }
  }
  return zone.FromLocal(tick);
}

}  // namespace silt::project
