#include "project/schedule.h"

#include <random>

#include "support/fixtures.h"

namespace silt::project {
namespace {

int64_t At(const std::string& time) {
  return ParseIsoTime(time)->micros;
}

std::string Tick(const char* cron, const char* now, const char* zone = "UTC") {
  return TimeZone().Show(Cron(cron).LastTick(At(now), *TimeZone::Find(zone)));
}

TEST(Cron, FindsTheLastTick) {
  EXPECT_EQ(Tick("@daily", "2024-03-01"), "2024-03-01");
  EXPECT_EQ(Tick("*/20 9-17 * * mon-fri", "2024-03-03 12:00"), "2024-03-01 17:40");
  EXPECT_EQ(Tick("0 0 29 feb *", "2023-12-31"), "2020-02-29");
  EXPECT_EQ(Tick("0 0 13 * 7", "2024-03-14"), "2024-03-13");
  EXPECT_EQ(Tick("0 0 13 * 7", "2024-03-12"), "2024-03-10");
  EXPECT_ERROR(Cron("0 0 30 2 *"), "no year has");
  EXPECT_ERROR(Cron("5-1 * * * *"), "minute");
}

TEST(Cron, TicksOnceAcrossClockChanges) {
  EXPECT_EQ(Tick("30 2 * * *", "2024-03-31 01:05", "Europe/Berlin"), "2024-03-31 01:00");
  EXPECT_EQ(Tick("30 2 * * *", "2024-10-27 01:10", "Europe/Berlin"), "2024-10-27 00:30");
  EXPECT_EQ(Tick("30 2 * * *", "2024-10-27 01:40", "Europe/Berlin"), "2024-10-27 00:30");
  EXPECT_EQ(Tick("@hourly", "2024-10-27 01:10", "Europe/Berlin"), "2024-10-27 01:00");
}

// Santiago skips midnight, Lord Howe shifts by half an hour, and Apia skipped a day.
TEST(Schedule, IntervalsCoverTimeWithoutOverlap) {
  for (const char* zone :
       {"America/Santiago", "Australia/Lord_Howe", "Pacific/Apia", "Asia/Kathmandu"}) {
    for (const auto unit : {Schedule::Unit::kHour, Schedule::Unit::kDay, Schedule::Unit::kMonth}) {
      const Schedule schedule{.zone = *TimeZone::Find(zone), .unit = unit};
      for (int64_t at = schedule.Floor(At("2011-03-01")); at < At("2012-05-01");) {
        const int64_t next = schedule.Step(at, 1, INT64_MAX);
        ASSERT_GT(next, at) << zone << schedule.zone.Show(at);
        ASSERT_EQ(schedule.Floor(next), next) << zone << schedule.zone.Show(next);
        ASSERT_EQ(schedule.Floor(next - 1), at) << zone << schedule.zone.Show(next);
        at = next;
      }
    }
  }
}

TEST(TimeRanges, AgreeWithSetsOfInstants) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  const auto draw = [&](std::bitset<64>& bits) {
    TimeRanges ranges;
    for (int i = 0; i < 4; ++i) {
      const auto start = static_cast<int64_t>(random() % 50);
      const TimeRange range{start, start + static_cast<int64_t>(random() % 12)};
      ranges.Add(range);
      for (int64_t at = range.start_micros; at < range.end_micros; ++at) {
        bits.set(at);
      }
    }
    return ranges;
  };
  const auto from_bits = [](const std::bitset<64>& bits) {
    TimeRanges ranges;
    for (int64_t at = 0; at < 64; ++at) {
      ranges.Add({at, bits[at] ? at + 1 : at});
    }
    return ranges;
  };
  for (int round = 0; round < 500; ++round) {
    std::bitset<64> x;
    std::bitset<64> y;
    const TimeRanges a = draw(x);
    const TimeRanges b = draw(y);
    ASSERT_EQ(a.Union(b), from_bits(x | y));
    ASSERT_EQ(a.Intersection(b), from_bits(x & y));
    ASSERT_EQ(a.Without(b), from_bits(x & ~y));
  }
}

}  // namespace
}  // namespace silt::project
