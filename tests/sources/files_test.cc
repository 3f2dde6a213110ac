#include "sources/files/csv_syntax.h"
#include "sources/records/spelling.h"
#include "support/fixtures.h"

namespace silt::sources::files {
namespace {

using records::Conventions;
using records::ToDouble;
using records::ToUnscaled;

// How `text` reads in a file with this delimiter that also holds `neighbour`.
std::string NumberIn(char delimiter, std::string_view neighbour, std::string_view text) {
  const Options options;
  const Conventions conventions(options, delimiter, [&](const auto& visit) { visit(neighbour); });
  const auto number = ReadNumber(text, &conventions);
  return !number ? "none" : (number->is_ambiguous ? "ambiguous" : number->plain);
}

std::string MomentBeside(std::string_view neighbour, std::string_view text) {
  const Options options;
  const Conventions conventions(options, ',', [&](const auto& visit) { visit(neighbour); });
  const auto moment = ReadMoment(text, &conventions);
  return !moment
             ? "none"
             : (moment->is_ambiguous ? "ambiguous" : FormatIsoTime(moment->micros).substr(0, 16));
}

std::string HeaderOf(std::string_view text) {
  return Join(CsvDialect::Detect(text, true, {}, {}).columns, "/");
}

TEST(Spelling, NumbersTakeTheirMeaningFromTheFile) {
  EXPECT_EQ(NumberIn(';', "", "-1.234,5"), "-1234.5");
  EXPECT_EQ(NumberIn(';', "2,5", "1.234"), "1234");
  EXPECT_EQ(NumberIn(';', "2.5", "1.234"), "1.234");
  EXPECT_EQ(NumberIn(';', "", "1.234"), "ambiguous");
  EXPECT_EQ(NumberIn(',', "", "1.234"), "1.234");
  EXPECT_EQ(NumberIn(',', "2.5", "1,234"), "1234");
  EXPECT_EQ(NumberIn(',', "", "1.2.3"), "none");
}

TEST(Spelling, NoDigitIsLost) {
  EXPECT_TRUE(ToDouble("0.30000000000000004"));
  EXPECT_TRUE(ToDouble("1.000000000000000056e-01"));
  EXPECT_FALSE(ToDouble("12345678901234567.89"));
  EXPECT_FALSE(ToDouble("1e999"));
  EXPECT_TRUE(ToUnscaled("1.250e1", 4, 2) == 1250);
  EXPECT_FALSE(ToUnscaled("1.255", 4, 2));
  EXPECT_FALSE(ToUnscaled("100", 4, 2));
}

TEST(Spelling, DatesTakeTheirMeaningFromTheFile) {
  EXPECT_EQ(MomentBeside("", "03/04/2024"), "ambiguous");
  EXPECT_EQ(MomentBeside("13/04/2024", "03/04/2024"), "2024-04-03T00:00");
  EXPECT_EQ(MomentBeside("4/13/2024", "3/4/2024 12:05 AM"), "2024-03-04T00:05");
  EXPECT_EQ(MomentBeside("", "03.04.2024"), "2024-04-03T00:00");
  EXPECT_EQ(MomentBeside("", "Sept 3, 2024 1:00 pm"), "2024-09-03T13:00");
  EXPECT_EQ(MomentBeside("", "31/02/2024"), "none");
}

TEST(CsvDialect, PassesOverTitlesButNeverOverRows) {
  EXPECT_EQ(HeaderOf("a;b\n1;2,5\n2;3,5\n"), "a/b");
  EXPECT_EQ(HeaderOf("Sales, March\n\na,b,c\n1,2,3\n"), "a/b/c");
  EXPECT_EQ(HeaderOf("Sales,,\na,A,\n1,2,3\n"), "a/A_2/");
  EXPECT_EQ(HeaderOf("id,v\n1,2,3\n"), "id/v");
  EXPECT_EQ(HeaderOf("name\nSmith, John\nDoe, Jane\n"), "name");
  EXPECT_EQ(HeaderOf("name\nAnn\n\nBob, Jr\n"), "name");
  EXPECT_EQ(HeaderOf(",a\nr1,x\nr2,5\n"), "/a");
  EXPECT_EQ(HeaderOf("#id,v\nx,y\n1,2\n"), "#id/v");
  EXPECT_EQ(HeaderOf("# Monday, noon\nx,y\n1,2\n"), "x/y");
  EXPECT_ERROR(HeaderOf("1,x\n2,y\n"), "header");
}

TEST(CsvSyntax, ABrokenQuoteSwallowsNoOtherLine) {
  const CsvSyntax syntax;
  EXPECT_EQ(syntax.FindEnd("1,\"a\nb\"\n2", 0, true), 7U);
  EXPECT_EQ(syntax.FindEnd("1,\"a\n2,\"b\"\n", 0, true), 4U);
  EXPECT_EQ(syntax.FindEnd("1,5\" nail\n2,\"b\"\n", 0, true), 9U);
}

}  // namespace
}  // namespace silt::sources::files
