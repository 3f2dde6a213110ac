#include "sources/files/cell_format.h"

#include <charconv>
#include <cmath>

#include "base/clock.h"
#include "base/strings.h"

namespace silt::sources::files {

CellFormat CellFormat::BuiltIn(int64_t id) {
  const auto is_in = [&](int64_t first, int64_t last) { return id >= first && id <= last; };
  return {.has_date = is_in(14, 17) || id == 22 || is_in(27, 31) || id == 36 || is_in(50, 58),
          .has_time = is_in(18, 22) || is_in(32, 35) || is_in(45, 47)};
}

CellFormat CellFormat::Read(std::string_view code) {
  // What is quoted, escaped or in brackets is only shown, but for elapsed time such as [h].
  std::string letters;
  for (size_t at = 0; at < code.size() && code[at] != ';'; ++at) {
    if (code[at] == '"' || code[at] == '[') {
      const size_t end = std::min(code.find(code[at] == '"' ? '"' : ']', at + 1), code.size());
      const std::string inside = Lower(code.substr(at + 1, end - at - 1));
      letters += code[at] == '[' && inside.find_first_not_of("hms") == std::string::npos ? "h" : "";
      at = end;
    } else if (code[at] == '\\' || code[at] == '_' || code[at] == '*') {
      ++at;
    } else {
      letters += code[at];
    }
  }
  letters = Lower(letters);
  const auto has = [&](const char* any) { return letters.find_first_of(any) != std::string::npos; };
  if (has("#?@") || letters.find("general") != std::string::npos) {
    return {};
  }
  return {.has_date = has("yd") || (has("m") && !has("hs")),
          .has_time = has("hs"),
          .least_digits = letters.find_first_not_of('0') == std::string::npos ? letters.size() : 0};
}

std::string CellFormat::Spell(std::string_view stored, bool counts_from_1904) const {
  constexpr double kLastDay = 2'958'465;
  double number = 0;
  if (std::from_chars(stored.begin(), stored.end(), number).ptr != stored.end()) {
    return std::string(stored);
  }
  if ((!has_date && !has_time) || !(number >= 0 && number <= kLastDay + 1)) {
    const bool is_whole = stored.find_first_not_of("-0123456789") == std::string_view::npos;
    const std::string text = is_whole ? std::string(stored) : fmt::format("{}", number);
    return is_whole && number >= 0 ? fmt::format("{:0>{}}", text, least_digits) : text;
  }
  const int64_t millis = std::llround(number * kMillisPerDay);
  const std::string fraction = millis % 1000 == 0 ? "" : fmt::format(".{:03}", millis % 1000);
  if (!has_date) {
    return fmt::format("{:02}:{:02}:{:02}{}", millis / kMillisPerHour, millis / 60'000 % 60,
                       millis / 1000 % 60, fraction);
  }
  // Excel counts a 29 February 1900, which there was not.
  const int64_t day_of_1970 = counts_from_1904 ? 24'107 : 25'569 - (number < 60 ? 1 : 0);
  const std::string time = FormatIsoTime((millis - (day_of_1970 * kMillisPerDay)) * 1000);
  return has_time || millis % kMillisPerDay != 0
             ? time.substr(0, 10) + " " + time.substr(11, 8) + fraction
             : time.substr(0, 10);
}

}  // namespace silt::sources::files
