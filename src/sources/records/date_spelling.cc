#include <algorithm>
#include <array>

#include "base/strings.h"
#include "sources/records/spelling.h"

namespace silt::sources::records {
namespace {

struct DatePart {
  int value = 0;
  size_t digits = 0;  // 0 for the name of a month.
};

std::optional<DatePart> TakePart(std::string_view& text) {
  constexpr std::array<std::string_view, 12> kMonths = {
      "january", "february", "march",     "april",   "may",      "june",
      "july",    "august",   "september", "october", "november", "december"};
  const bool is_number = !text.empty() && IsDigit(text[0]);
  const std::string_view word(text.begin(),
                              std::ranges::find_if_not(text, is_number ? IsDigit : IsLetter));
  text.remove_prefix(word.size());
  if (is_number) {
    return word.size() > 4 ? std::nullopt
                           : std::optional(DatePart{
                                 static_cast<int>(ParseInteger(word).value_or(0)), word.size()});
  }
  const auto* month = std::ranges::find_if(kMonths, [&](std::string_view name) {
    return word.size() >= 3 && EqualsIgnoreCase(name.substr(0, word.size()), word);
  });
  return month == kMonths.end()
             ? std::nullopt
             : std::optional(DatePart{static_cast<int>(month - kMonths.begin()) + 1});
}

std::string_view TakeSeparator(std::string_view& text) {
  const std::string_view separator = text.substr(0, text.find_first_not_of("-/., "));
  text.remove_prefix(separator.size());
  return separator;
}

// As POSIX reads a year of two digits.
std::optional<int32_t> DaysOf(DatePart year, DatePart month, DatePart day) {
  if ((year.digits != 2 && year.digits != 4) || month.digits > 2 || day.digits < 1 ||
      day.digits > 2) {
    return std::nullopt;
  }
  const int century = year.value < 69 ? 2000 : 1900;
  return DaysFromCivil(year.value + (year.digits == 2 ? century : 0), month.value, day.value);
}

std::optional<int32_t> TakeDate(std::string_view& text, const Conventions* conventions,
                                Moment& moment) {
  const auto first = TakePart(text);
  const std::string_view separator = TakeSeparator(text);
  const auto second = first ? TakePart(text) : std::nullopt;
  const std::string_view last_separator = TakeSeparator(text);
  const auto third = second ? TakePart(text) : std::nullopt;
  if (!first || !second || !third || separator.size() > 2 || last_separator.size() > 2) {
    return std::nullopt;
  }
  if (first->digits == 0) {
    return DaysOf(*third, *first, *second);
  }
  if (second->digits != 0 && (separator != last_separator || separator.find_first_of("-/.") != 0)) {
    return std::nullopt;
  }
  if (first->digits == 4) {
    return DaysOf(*first, *second, *third);
  }
  const bool is_short = third->digits == 2 && second->digits != 0;
  const bool is_padded = first->digits == 2 && second->digits == 2;
  // Versions look like 1.2.24.
  moment.is_doubtful = is_short && !is_padded && separator != "/";
  const bool can_ask = conventions != nullptr;
  const auto year_first = is_short ? DaysOf(*first, *second, *third) : std::nullopt;
  if (is_short && can_ask && conventions->stated_order() == DateOrder::kYearFirst) {
    return year_first;
  }
  // Those who write dates with points put the day first.
  const bool has_points = separator[0] == '.';
  moment.is_ambiguous = year_first && !has_points && can_ask && conventions->MayPutYearFirst();
  const auto day_first = DaysOf(*third, *second, *first);
  const auto month_first = second->digits == 0 ? std::nullopt : DaysOf(*third, *first, *second);
  if (!day_first || !month_first || day_first == month_first) {
    return day_first ? day_first : month_first;
  }
  auto order = can_ask ? conventions->Order() : std::nullopt;
  order = !order && has_points ? DateOrder::kDayFirst : order;
  moment.is_ambiguous = moment.is_ambiguous || !order;
  return order == DateOrder::kMonthFirst ? month_first : day_first;
}

std::optional<ParsedTime> ReadClock(std::string_view text, int32_t days) {
  constexpr int64_t kHalfDay = kMicrosPerDay / 2;
  const std::string suffix = Lower(text.substr(text.size() - std::min<size_t>(text.size(), 2)));
  if (suffix != "am" && suffix != "pm") {
    return ParseTimeOfDay(text, days);
  }
  auto time = ParseTimeOfDay(Trim(text.substr(0, text.size() - 2)), 0);
  if (!time || time->has_zone || time->micros >= kHalfDay + (kHalfDay / 12)) {
    return std::nullopt;
  }
  time->micros =
      (days * kMicrosPerDay) + (time->micros % kHalfDay) + (suffix == "pm" ? kHalfDay : 0);
  return time;
}

}  // namespace

std::optional<Moment> ReadMoment(std::string_view text, const Conventions* conventions) {
  if (const auto time = ParseIsoTime(text)) {
    return Moment{*time};
  }
  if (text.size() == 8 && std::ranges::all_of(text, IsDigit)) {
    const auto day =
        ParseIsoTime(fmt::format("{}-{}-{}", text.substr(0, 4), text.substr(4, 2), text.substr(6)));
    return day ? std::optional(Moment{*day, true}) : std::nullopt;
  }
  Moment moment;
  const auto days = TakeDate(text, conventions, moment);
  if (!days) {
    return std::nullopt;
  }
  std::optional<ParsedTime> time = ParsedTime{.micros = *days * kMicrosPerDay};
  if (!text.empty()) {
    const size_t start = text.find_first_not_of("T, ");
    time = start == 0 || start == std::string_view::npos ? std::nullopt
                                                         : ReadClock(text.substr(start), *days);
  }
  return time ? std::optional(Moment{*time, moment.is_doubtful, moment.is_ambiguous})
              : std::nullopt;
}

}  // namespace silt::sources::records
