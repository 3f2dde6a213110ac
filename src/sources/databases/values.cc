#include "sources/databases/values.h"

#include <simdjson.h>

#include <charconv>

#include "base/clock.h"
#include "base/strings.h"
#include "sources/records/spelling.h"

namespace silt::sources::databases {
namespace {

using engine::ColumnWriter;
using schema::TypeId;

template <typename T>
bool WriteNumber(ColumnWriter& column, size_t row, std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  column.Set(row, value);
  return error == std::errc() && end == text.end();
}

bool WriteDecimal(ColumnWriter& column, size_t row, const schema::DataType& type,
                  std::string_view text) {
  // Nearly always there are few digits, and just the scale's after the point.
  const bool is_negative = text.starts_with('-');
  const std::string_view digits = text.substr(is_negative ? 1 : 0);
  const size_t point = type.scale == 0 ? digits.size() : digits.size() - type.scale - 1;
  bool is_simple = !digits.empty() && digits.size() <= 18 && point <= digits.size() &&
                   point <= static_cast<size_t>(type.precision - type.scale);
  int64_t small = 0;
  for (size_t i = 0; is_simple && i < digits.size(); ++i) {
    is_simple = i == point ? digits[i] == '.' : IsDigit(digits[i]);
    small = i == point ? small : (small * 10) + (digits[i] - '0');
  }
  if (is_simple) {
    column.SetDecimal(row, is_negative ? -small : small);
    return true;
  }
  const auto number = records::ReadNumber(text, nullptr);
  const bool is_finite = number && std::ranges::any_of(number->plain, IsDigit);
  const auto unscaled =
      is_finite ? records::ToUnscaled(number->plain, type.precision, type.scale) : std::nullopt;
  column.SetDecimal(row, unscaled.value_or(0));
  return unscaled.has_value();
}

// Also reads years past 9999 and before Christ. The calendar repeats every 400 years.
std::optional<__int128> ReadInstant(std::string_view text) {
  constexpr int64_t kDaysPerCycle = 146'097;
  const bool is_before_christ = text.ends_with(" BC");
  const size_t year_length = text.find('-');
  int64_t cycles = 0;
  std::string shifted;
  if (is_before_christ || (year_length > 4 && year_length < 8)) {
    const int64_t written = ParseInteger(text.substr(0, year_length)).value_or(0);
    const int64_t year = is_before_christ ? 1 - written : written;
    cycles = FloorDivide(year - 2000, 400);
    text.remove_suffix(is_before_christ ? 3 : 0);
    text = shifted = std::to_string(year - (400 * cycles))
                         .append(text.substr(std::min(year_length, text.size())));
  }
  const auto time = ParseIsoTime(text);
  if (!time || time->cut) {
    return std::nullopt;
  }
  return time->micros + (__int128{cycles} * kDaysPerCycle * kMicrosPerDay);
}

// Infinity is the greatest value, as in DuckDB. MySQL's date of all zeros stands for no date.
template <typename T>
bool WriteTime(ColumnWriter& column, size_t row, std::string_view text, int64_t unit_micros) {
  constexpr T kInfinity = std::numeric_limits<T>::max();
  if (text.ends_with("infinity")) {
    column.Set<T>(row, text.starts_with('-') ? -kInfinity : kInfinity);
    return true;
  }
  if (text.starts_with("0000-00-00") && text.find_first_not_of("0-:. ") == std::string_view::npos) {
    return true;
  }
  const auto micros = ReadInstant(text);
  if (!micros || (unit_micros > 1 && *micros % unit_micros != 0)) {
    return false;
  }
  const __int128 value = unit_micros > 1 ? *micros / unit_micros : *micros;
  column.Set(row, static_cast<T>(value));
  return value < kInfinity && value > -kInfinity;
}

bool WriteBinary(ColumnWriter& column, size_t row, std::string_view text) {
  if (!text.starts_with("\\x")) {
    column.SetBytes(row, text);
    return true;
  }
  std::string bytes((text.size() / 2) - 1, '\0');
  bool is_valid = text.size() % 2 == 0;
  for (size_t i = 0; i < bytes.size(); ++i) {
    unsigned char byte = 0;
    const char* pair = text.begin() + 2 + (2 * i);
    is_valid = std::from_chars(pair, pair + 2, byte, 16).ptr == pair + 2 && is_valid;
    bytes[i] = static_cast<char>(byte);
  }
  column.SetBytes(row, bytes);
  return is_valid;
}

// {1,NULL,"a \"b\""}, with one dimension that starts at 1.
bool WriteArray(ColumnWriter& column, size_t row, const schema::DataType& type,
                std::string_view text) {
  if (!text.starts_with('{') || text.starts_with("{{") || !text.ends_with('}')) {
    return false;
  }
  column.SetList(row);
  std::string element;
  for (size_t at = 1; at + 1 < text.size(); ++at) {
    const bool is_quoted = text[at] == '"';
    element.clear();
    for (at += is_quoted ? 1 : 0; at + 1 < text.size() && text[at] != (is_quoted ? '"' : ',');
         ++at) {
      at += text[at] == '\\' ? 1 : 0;
      element.push_back(text[at]);
    }
    at += is_quoted ? 1 : 0;
    const size_t place = column.AddElement(row);
    if ((is_quoted || element != "NULL") &&
        !WriteValue(column.child(0), place, type.children[0].type, element)) {
      return false;
    }
  }
  return true;
}

}  // namespace

bool WriteValue(ColumnWriter& column, size_t row, const schema::DataType& type,
                std::string_view text) {
  switch (type.id) {
    case TypeId::kBoolean: {
      const bool is_true = text == "t" || text == "1" || EqualsIgnoreCase(text, "true");
      column.Set(row, is_true);
      return is_true || text == "f" || text == "0" || EqualsIgnoreCase(text, "false");
    }
    case TypeId::kByte:
      return WriteNumber<int8_t>(column, row, text);
    case TypeId::kShort:
      return WriteNumber<int16_t>(column, row, text);
    case TypeId::kInteger:
      return WriteNumber<int32_t>(column, row, text);
    case TypeId::kLong:
      return WriteNumber<int64_t>(column, row, text);
    case TypeId::kFloat:
      return WriteNumber<float>(column, row, text);
    case TypeId::kDouble:
      return WriteNumber<double>(column, row, text);
    case TypeId::kDecimal:
      return WriteDecimal(column, row, type, text);
    case TypeId::kDate:
      return WriteTime<int32_t>(column, row, text, kMicrosPerDay);
    case TypeId::kTimestamp:
    case TypeId::kTimestampNtz:
      return WriteTime<int64_t>(column, row, text, 1);
    case TypeId::kBinary:
      return WriteBinary(column, row, text);
    case TypeId::kArray:
      return WriteArray(column, row, type, text);
    case TypeId::kString:
      if (std::ranges::any_of(text, [](char c) { return c < 0; }) &&
          !simdjson::validate_utf8(text)) {
        return false;
      }
      column.SetBytes(row, text);
      return true;
    default:
      return false;
  }
}

}  // namespace silt::sources::databases
