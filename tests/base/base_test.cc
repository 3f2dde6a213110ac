#include <gtest/gtest.h>

#include "base/base64.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/nested_json_writer.h"
#include "base/strings.h"
#include "base/units.h"

namespace silt {
namespace {

TEST(Clock, ReadsZonesAndFractions) {
  EXPECT_EQ(ParseIsoTime("1970-01-02")->micros, kMicrosPerDay);
  EXPECT_EQ(ParseIsoTime("1970-01-01T01:30:00.25+01:30")->micros, 250'000);
  EXPECT_TRUE(ParseIsoTime("1970-01-01 00:00:00.0000001")->cut);
  EXPECT_FALSE(ParseIsoTime("1970-01-01 00:00:00.000001000")->cut);
  for (const char* text :
       {"2023-02-29", "2024-13-01", "2024-01-01 24:00", "2024-01-01x", "2024-1-1"}) {
    EXPECT_FALSE(ParseIsoTime(text)) << text;
  }
}

TEST(Clock, FormatsTimesBefore1970) {
  EXPECT_EQ(FormatIsoTime(-1), "1969-12-31T23:59:59.999999");
}

TEST(Units, ReadsSizesAndDurations) {
  EXPECT_EQ(ParseBytes("1.5 GiB"), 1536 * kMebibyte);
  EXPECT_EQ(ParseBytes("2MB"), 2'000'000);
  EXPECT_EQ(ParseDurationMillis("interval 1 day 2 HOURS"), 26 * kMillisPerHour);
  EXPECT_FALSE(ParseBytes("-1"));
  EXPECT_FALSE(ParseBytes("5 apples"));
  EXPECT_FALSE(ParseDurationMillis("5"));
}

TEST(Strings, OffersTheNearestWordOnlyIfItIsNear) {
  EXPECT_EQ(Suggest("ordr_by", {"unique_key", "order_by"}), "Did you mean order_by?");
  EXPECT_EQ(Suggest("zzz", {"a", "b"}), "Choose from: a, b.");
}

TEST(Strings, CutsBetweenCharacters) {
  EXPECT_EQ(Utf8Prefix("größe", 3), "grö");
}

TEST(Hash, IsXxh3AndTheSameInPieces) {
  EXPECT_EQ(HashBytes("").Hex(), "99aa06d3014798d86001c324468d497f");
  Hasher hasher;
  hasher.Add("ab");
  hasher.Add("c");
  EXPECT_EQ(hasher.digest(), HashBytes("abc"));
}

TEST(Base64, RoundTripsEveryLength) {
  EXPECT_EQ(EncodeBase64("fo"), "Zm8=");
  for (std::string bytes; bytes.size() < 6; bytes += static_cast<char>(250 + bytes.size())) {
    EXPECT_EQ(DecodeBase64(EncodeBase64(bytes)), bytes);
  }
  EXPECT_FALSE(DecodeBase64("a b="));
}

TEST(NestedJsonWriter, OpensAndClosesObjects) {
  NestedJsonWriter writer;
  writer.Add({"a", "b", "c"}, "1.10");
  writer.Add({"a", "d"}, "2");
  writer.Add({"e"}, "3");
  EXPECT_EQ(writer.Finish(), R"({"a":{"b":{"c":1.10},"d":2},"e":3})");
}

}  // namespace
}  // namespace silt
