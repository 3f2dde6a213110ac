#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "base/strings.h"
#include "sources/records/spelling.h"

namespace silt::sources::records {
namespace {

bool AllDigits(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, IsDigit);
}

// The whole part without its grouping, if that is in threes, or in India's twos and a three.
std::optional<std::string> Ungroup(std::string_view whole, char separator) {
  const std::vector<std::string> groups = Split(whole, separator);
  if (groups.size() == 1) {
    return whole.empty() || AllDigits(whole) ? std::optional<std::string>(whole) : std::nullopt;
  }
  const size_t width = groups[1].size();
  const bool is_regular =
      groups[0].size() <= 3 && !groups[0].starts_with('0') && groups.back().size() == 3 &&
      (width == 3 || (width == 2 && separator == ',')) && std::ranges::all_of(groups, AllDigits) &&
      std::all_of(groups.begin() + 1, groups.end() - 1,
                  [&](const auto& group) { return group.size() == width; });
  return is_regular ? std::optional(Join(groups, "")) : std::nullopt;
}

// The digits as "whole.fraction", if they are a number under this decimal mark.
std::optional<std::string> ReadWithMark(std::string_view digits, char mark) {
  const size_t position = std::min(digits.find(mark), digits.size());
  const std::string_view fraction = digits.substr(std::min(position + 1, digits.size()));
  const std::string_view whole = digits.substr(0, position);
  const size_t separator = whole.find_first_of(".,' ");
  auto plain = Ungroup(whole, separator == std::string_view::npos ? mark : whole[separator]);
  if (!plain || (position < digits.size() ? !AllDigits(fraction) : plain->empty())) {
    return std::nullopt;
  }
  return fraction.empty() ? *plain : fmt::format("{}.{}", plain->empty() ? "0" : *plain, fraction);
}

std::optional<std::string> ReadLocal(std::string_view text, const Conventions& conventions,
                                     Number& number) {
  std::string digits(text);
  for (const char* space : {"\xC2\xA0", "\xE2\x80\xAF", "\xE2\x80\x99"}) {
    digits = ReplaceAll(digits, space, " ");
  }
  const auto with_point = ReadWithMark(digits, '.');
  const auto with_comma = ReadWithMark(digits, ',');
  if (with_point && with_comma && with_point != with_comma) {
    const char written = digits[digits.find_first_of(".,")];
    const auto mark = conventions.DecimalMark(written);
    number.is_ambiguous = !mark;
    return mark == ',' ? with_comma : with_point;
  }
  // Phone numbers, addresses of hosts and lists look like this too.
  const bool has_point = digits.find('.') != std::string::npos;
  const bool has_comma = digits.find(',') != std::string::npos;
  number.is_doubtful = with_point
                           ? !has_point && !has_comma && with_point != digits
                           : !has_comma || (!has_point && !conventions.expects_decimal_comma());
  number.is_grouped = number.is_doubtful && !has_comma;
  return with_point ? with_point : with_comma;
}

// A number as sign * 0.digits * 10^exponent, with no zeros at either end of the digits.
struct Scientific {
  bool is_negative = false;
  std::string digits;
  int64_t exponent = 0;

  explicit Scientific(std::string_view plain) : is_negative(plain.starts_with('-')) {
    const size_t end = std::min(plain.find_first_of("eE"), plain.size());
    if (end < plain.size()) {
      const std::string_view power = plain.substr(end + (plain[end + 1] == '+' ? 2 : 1));
      exponent = std::clamp<int64_t>(ParseInteger(power).value_or(INT32_MAX), INT32_MIN, INT32_MAX);
    }
    bool is_whole = true;
    for (const char c : plain.substr(0, end).substr(is_negative ? 1 : 0)) {
      if (c == '.') {
        is_whole = false;
      } else if (c != '0' || !digits.empty()) {
        digits += c;
        exponent += is_whole ? 1 : 0;
      } else {
        exponent -= is_whole ? 0 : 1;
      }
    }
    digits.erase(digits.find_last_not_of('0') + 1);
  }
};

template <typename Real>
std::optional<Real> ToReal(std::string_view plain) {
  constexpr int kMostPrintedDigits = 60;
  Real value = 0;
  if (std::from_chars(plain.begin(), plain.end(), value).ec != std::errc()) {
    return std::nullopt;
  }
  const Scientific written(std::isfinite(value) ? plain : "0");
  const auto count = static_cast<int>(written.digits.size());
  // Below 10^13, the 17th digit that a double may get wrong is far behind the point.
  if (count <= std::numeric_limits<Real>::digits10 ||
      (sizeof(Real) == 8 && count <= 17 && std::abs(value) < 1e13)) {
    return value;
  }
  std::array<char, kMostPrintedDigits + 16> text{};
  const char* end = std::to_chars(text.begin(), text.end(), value, std::chars_format::scientific,
                                  std::min(count, kMostPrintedDigits) - 1)
                        .ptr;
  return Scientific({text.cbegin(), end}).digits == written.digits ? std::optional(value)
                                                                   : std::nullopt;
}

// The digits of (3.75) or 3.75-, as ledgers write what is owed.
std::optional<std::string_view> AccountingNegative(std::string_view text) {
  if (text.size() > 2 && text.front() == '(' && text.back() == ')' && IsDigit(text[1])) {
    return text.substr(1, text.size() - 2);
  }
  if (text.size() > 1 && text.back() == '-' && IsDigit(text.front())) {
    return text.substr(0, text.size() - 1);
  }
  return std::nullopt;
}

}  // namespace

std::optional<Number> ReadNumber(std::string_view text, const Conventions* conventions) {
  constexpr size_t kMostCharacters = 400;
  if (const auto magnitude = AccountingNegative(text); magnitude && conventions != nullptr) {
    std::optional<Number> negative = ReadNumber("-" + std::string(*magnitude), conventions);
    if (negative && magnitude->find_first_of(".,") == std::string_view::npos) {
      negative->is_doubtful = true;
    }
    return negative;
  }
  Number number;
  const bool has_plus = text.starts_with('+');
  if (text.starts_with('-') || text.starts_with("\xE2\x88\x92")) {
    number.plain = "-";
  }
  text.remove_prefix(text.starts_with('\xE2') && !number.plain.empty()
                         ? 3
                         : number.plain.size() + (has_plus ? 1 : 0));
  if (text == "NaN" || text == "nan" || text == "inf" || text == "Infinity") {
    number.plain += text;
    return number;
  }
  if (text.empty() || text.size() > kMostCharacters || !(IsDigit(text[0]) || text[0] == '.')) {
    return std::nullopt;
  }
  const std::string_view exponent = text.substr(std::min(text.find_first_of("eE"), text.size()));
  text.remove_suffix(exponent.size());
  if (!exponent.empty() && !AllDigits(exponent.substr(exponent.find_first_of("+-") == 1 ? 2 : 1))) {
    return std::nullopt;
  }
  std::optional<std::string> digits;
  if (conventions != nullptr) {
    digits = ReadLocal(text, *conventions, number);
  } else if (text.find_first_of(",' ") == std::string_view::npos) {
    digits = ReadWithMark(text, '.');
  }
  if (!digits) {
    return std::nullopt;
  }
  number.is_padded = digits->size() > 1 && digits->starts_with('0') && (*digits)[1] != '.';
  number.is_doubtful = number.is_doubtful || has_plus;
  number.is_grouped = number.is_grouped && !has_plus;
  number.plain.append(*digits).append(exponent);
  return number;
}

bool IsMissingMark(std::string_view text) {
  static const std::vector<std::string> kMarks = {
      "NA", "N/A", "#N/A",   "N.A.",   "<NA>", "NaT", "NULL", "(null)", "None", "nil",   "\\N",
      "-",  "--",  "\u2013", "\u2014", ".",    "..",  "...",  ":",      "?",    "#NAME?"};
  // Excel's errors, such as #DIV/0!.
  return text.size() <= 8 &&
         (ContainsIgnoreCase(kMarks, text) || (text.starts_with('#') && text.ends_with('!')));
}

schema::DataType TypeOfNumber(std::string_view plain) {
  if (ParseInteger(plain)) {
    return {schema::TypeId::kLong};
  }
  if (AllDigits(plain.substr(plain.starts_with('-') ? 1 : 0))) {
    return ToUnscaled(plain, 38, 0) ? schema::DataType::Decimal(38, 0)
                                    : schema::DataType{schema::TypeId::kString};
  }
  return {ToDouble(plain) ? schema::TypeId::kDouble : schema::TypeId::kString};
}

std::optional<__int128> ToUnscaled(std::string_view plain, int precision, int scale) {
  if (!IsDigit(plain.back())) {
    return std::nullopt;
  }
  const Scientific number(plain);
  const int64_t width = number.digits.empty() ? 0 : number.exponent + scale;
  if (width > precision || width < std::ssize(number.digits)) {
    return std::nullopt;
  }
  __int128 unscaled = 0;
  for (int64_t i = 0; i < width; ++i) {
    unscaled = (unscaled * 10) + (i < std::ssize(number.digits) ? number.digits[i] - '0' : 0);
  }
  return number.is_negative ? -unscaled : unscaled;
}

std::optional<double> ToDouble(std::string_view plain) {
  return ToReal<double>(plain);
}

std::optional<float> ToFloat(std::string_view plain) {
  return ToReal<float>(plain);
}

}  // namespace silt::sources::records
