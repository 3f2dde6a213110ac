#include "project/schedule.h"

#include <algorithm>
#include <array>

#include "base/strings.h"
#include "base/units.h"

namespace silt::project {
namespace {

using Unit = Schedule::Unit;

struct UnitFacts {
  const char* name;
  const char* noun;
  int64_t shortest_minutes;
  int64_t longest_minutes;
};

constexpr std::array<UnitFacts, 7> kUnits = {{{"five_minute", "five-minute interval", 5, 5},
                                              {"quarter_hour", "quarter hour", 15, 15},
                                              {"half_hour", "half hour", 30, 30},
                                              {"hour", "hour", 60, 60},
                                              {"day", "day", 1440, 1440},
                                              {"month", "month", 28 * 1440, 31 * 1440},
                                              {"year", "year", 365 * 1440, 366 * 1440}}};

const UnitFacts& FactsOf(Unit unit) {
  return kUnits.at(static_cast<size_t>(unit));
}

int64_t MinutesAsMicros(int64_t minutes) {
  return minutes * 60 * kMicrosPerSecond;
}

ParsedTime ReadTime(const Option& option) {
  const auto time = ParseIsoTime(option.Text());
  if (!time) {
    option.place().Fail(
        fmt::format("{} is {}, and must be a time such as '2024-01-15' or '2024-01-15 09:00'",
                    option.name(), option.value()));
  }
  return *time;
}

Unit ReadUnit(const Clause& header, const std::optional<Cron>& cron) {
  std::vector<std::string> names;
  names.reserve(kUnits.size());
  for (const UnitFacts& facts : kUnits) {
    names.emplace_back(facts.name);
  }
  if (const Option* option = header.Find("interval_unit")) {
    return static_cast<Unit>(std::ranges::find(names, option->Choice(names)) - names.begin());
  }
  if (!cron) {
    return Unit::kDay;
  }
  const auto fitting = std::ranges::count_if(kUnits, [&](const UnitFacts& facts) {
    return MinutesAsMicros(facts.shortest_minutes) <= cron->shortest_gap_micros();
  });
  return static_cast<Unit>(std::max<ptrdiff_t>(fitting - 1, 0));
}

}  // namespace

Schedule Schedule::Read(const Clause& header) {
  Schedule schedule;
  if (const Option* option = header.Find("timezone")) {
    const auto zone = TimeZone::Find(option->Text());
    if (!zone) {
      option->place().Fail(
          fmt::format("there is no time zone {}. Give its IANA name, such as 'Europe/Berlin'.",
                      option->value()));
    }
    schedule.zone = *zone;
  }
  if (const Option* option = header.Find("cron")) {
    const std::string text = option->Text();
    try {
      schedule.cron.emplace(text);
    } catch (const Error& error) {
      option->place().Fail(error.what());
    }
  }
  schedule.unit = ReadUnit(header, schedule.cron);
  schedule.allows_partials = header.Flag("allow_partials", false);
  if (const Option* option = header.Find("start")) {
    schedule.start_micros = schedule.zone.Resolve(ReadTime(*option));
  }
  if (const Option* option = header.Find("end")) {
    ParsedTime end = ReadTime(*option);
    end.micros += end.has_time ? 0 : kMicrosPerDay;
    schedule.end_micros = schedule.zone.Resolve(end);
    if (schedule.end_micros <= schedule.start_micros) {
      option->place().Fail("end lies before start");
    }
  }
  return schedule;
}

int64_t Schedule::Floor(int64_t micros) const {
  const int64_t local = zone.ToLocal(micros);
  if (unit < Unit::kDay) {
    const int64_t length = MinutesAsMicros(FactsOf(unit).shortest_minutes);
    const int64_t start = micros - (local - (FloorDivide(local, length) * length));
    // A clock change of a part of the unit may lie in between.
    return start == micros ? start : Floor(start);
  }
  using namespace std::chrono;
  year_month_day date{sys_days(days(FloorDivide(local, kMicrosPerDay)))};
  if (unit != Unit::kDay) {
    date = date.year() / (unit == Unit::kYear ? January : date.month()) / 1;
  }
  return zone.FromLocal(sys_days(date).time_since_epoch().count() * kMicrosPerDay);
}

int64_t Schedule::Step(int64_t micros, int64_t count, int64_t limit_micros) const {
  // Far enough to leave an interval that a clock change has made longer, and not its successor.
  const int64_t stride = MinutesAsMicros(FactsOf(unit).longest_minutes) * 3 / 2;
  micros = Floor(micros);
  for (; count > 0 && micros < limit_micros; --count) {
    micros = std::min(Floor(micros + stride), limit_micros);
  }
  for (; count < 0 && micros > limit_micros; ++count) {
    micros = std::max(Floor(micros - 1), limit_micros);
  }
  return micros;
}

TimeRange Schedule::Widen(const TimeRange& range) const {
  return {Floor(range.start_micros), Step(range.end_micros - 1, 1, INT64_MAX)};
}

int64_t Schedule::Count(const TimeRanges& ranges) const {
  int64_t count = 0;
  for (const TimeRange& range : ranges.ranges()) {
    for (int64_t at = range.start_micros; at < range.end_micros; ++count) {
      at = Step(at, 1, range.end_micros);
    }
  }
  return count;
}

std::string Schedule::Show(const TimeRanges& ranges) const {
  constexpr size_t kMostShown = 3;
  std::vector<std::string> parts;
  for (const TimeRange& range : ranges.ranges()) {
    if (parts.size() == kMostShown) {
      parts.emplace_back("more");
      break;
    }
    parts.push_back(zone.Show(range.start_micros) + " up to " + zone.Show(range.end_micros));
  }
  return fmt::format("{}, {}", Counted(Count(ranges), FactsOf(unit).noun), Join(parts, " and "));
}

}  // namespace silt::project
