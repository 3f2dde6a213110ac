#include "iceberg/values.h"

#include <cmath>
#include <cstring>

#include "base/clock.h"
#include "base/decimal_text.h"
#include "base/error.h"
#include "base/strings.h"

namespace silt::iceberg {
namespace {

using schema::TypeId;

// The digits of a decimal such as -1.5 or 15E-1 at this scale, if it has no more than that holds.
std::optional<__int128> Unscaled(const std::string& text, int scale) {
  constexpr size_t kMostDigits = 38;
  const std::vector<std::string> parts = Split(ReplaceAll(Lower(text), "+", ""), 'e');
  const bool is_negative = text.starts_with('-');
  const std::vector<std::string> sides = Split(parts[0].substr(is_negative ? 1 : 0), '.');
  const auto exponent = parts.size() > 1 ? ParseInteger(parts[1]) : 0;
  std::string digits = Join(sides, "");
  if (!exponent || std::abs(*exponent) > 100 || digits.empty() ||
      !std::ranges::all_of(digits, IsDigit)) {
    return std::nullopt;
  }
  int64_t shift = scale + *exponent - (sides.size() > 1 ? std::ssize(sides[1]) : 0);
  for (; shift < 0 && (digits.empty() || digits.ends_with('0')); ++shift) {
    digits.resize(digits.size() - (digits.empty() ? 0 : 1));
  }
  digits.append(std::max<int64_t>(shift, 0), '0').erase(0, digits.find_first_not_of('0'));
  if (shift < 0 || digits.size() > kMostDigits) {
    return std::nullopt;
  }
  __int128 number = 0;
  for (const char digit : digits) {
    number = (number * 10) + (digit - '0');
  }
  return is_negative ? -number : number;
}

// In two's complement, big-endian, with no needless byte.
std::string ShortestBytes(__int128 number) {
  std::string bytes(sizeof number, '\0');
  std::memcpy(bytes.data(), &number, sizeof number);
  const char fill = number < 0 ? '\xFF' : '\0';
  while (bytes.size() > 1 && bytes.back() == fill &&
         (static_cast<unsigned char>(bytes[bytes.size() - 2]) >= 0x80) == (number < 0)) {
    bytes.pop_back();
  }
  return {bytes.rbegin(), bytes.rend()};
}

template <typename Number>
Number FromLittleEndian(std::string_view bytes) {
  Number number = 0;
  std::memcpy(&number, bytes.begin(), sizeof number);
  return number;
}

template <typename Number>
std::string ToLittleEndian(const Json& datum) {
  const auto number = datum.get<Number>();
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

// Text has only the years from 1 to 9999.
bool HasPlainYear(int64_t days) {
  return days >= -719'162 && days < 2'932'897;
}

}  // namespace

Json DatumOfText(const std::string& text, const schema::DataType& type) {
  if (type.IsInteger()) {
    return OrNull(ParseInteger(text));
  }
  if (type.IsFloating()) {
    char* end = nullptr;
    const double number = std::strtod(text.c_str(), &end);
    return *end != '\0' ? Json()
                        : Json(type.id == TypeId::kFloat ? static_cast<float>(number) : number);
  }
  if (type.IsTimestamp() || type.id == TypeId::kDate) {
    const auto time = ParseIsoTime(text);
    return time ? Json(FloorDivide(time->micros, type.IsTimestamp() ? 1 : kMicrosPerDay)) : Json();
  }
  if (type.id == TypeId::kDecimal) {
    const auto number = Unscaled(text, type.scale);
    return number ? Json(DecimalText(ShortestBytes(*number), type.scale)) : Json();
  }
  return type.id == TypeId::kBoolean ? Json(EqualsIgnoreCase(text, "true")) : Json(text);
}

std::optional<schema::Bound> TextOf(const Json& datum, const schema::DataType& type) {
  if (datum.is_string() && (type.id == TypeId::kString || type.id == TypeId::kDecimal)) {
    return schema::Bound{datum, type.id == TypeId::kString};
  }
  if (datum.is_boolean() ||
      (datum.is_number() && type.IsNumber() && std::isfinite(datum.get<double>()))) {
    return schema::Bound{datum.dump()};
  }
  if (!datum.is_number_integer()) {
    return std::nullopt;
  }
  const int64_t number = datum;
  if (type.id == TypeId::kDate && HasPlainYear(number)) {
    return schema::Bound{FormatDate(number), true};
  }
  if (type.IsTimestamp() && HasPlainYear(FloorDivide(number, kMicrosPerDay))) {
    return schema::Bound{FormatIsoTime(number) + (type.id == TypeId::kTimestamp ? "Z" : ""), true};
  }
  return std::nullopt;
}

Json DatumOfBytes(std::string_view bytes, const schema::DataType& type) {
  if (type.id == TypeId::kString || type.id == TypeId::kBinary) {
    return std::string(bytes);
  }
  if (type.id == TypeId::kDecimal) {
    return bytes.empty() || bytes.size() > 16 ? Json() : Json(DecimalText(bytes, type.scale));
  }
  const bool is_short = bytes.size() == 4;
  if (!is_short && bytes.size() != 8) {
    return {};
  }
  if (type.IsFloating()) {
    return is_short ? FromLittleEndian<float>(bytes) : FromLittleEndian<double>(bytes);
  }
  const int64_t number =
      is_short ? FromLittleEndian<int32_t>(bytes) : FromLittleEndian<int64_t>(bytes);
  if (type.IsTimestamp() && is_short) {
    return HasPlainYear(number) ? Json(number * kMicrosPerDay) : Json();
  }
  return type.IsInteger() || type.IsTimestamp() || type.id == TypeId::kDate ? Json(number) : Json();
}

std::string BytesOf(const Json& datum, const schema::DataType& type) {
  switch (type.id) {
    case TypeId::kBoolean:
      return {datum.get<bool>() ? '\1' : '\0'};
    case TypeId::kByte:
    case TypeId::kShort:
    case TypeId::kInteger:
    case TypeId::kDate:
      return ToLittleEndian<int32_t>(datum);
    case TypeId::kLong:
    case TypeId::kTimestamp:
    case TypeId::kTimestampNtz:
      return ToLittleEndian<int64_t>(datum);
    case TypeId::kFloat:
      return ToLittleEndian<float>(datum);
    case TypeId::kDouble:
      return ToLittleEndian<double>(datum);
    case TypeId::kDecimal: {
      const auto number = Unscaled(datum, type.scale);
      SILT_CHECK(number.has_value());
      return ShortestBytes(*number);
    }
    default:
      return datum;
  }
}

bool IsLess(const Json& a, const Json& b, const schema::DataType& type) {
  return type.id == TypeId::kDecimal ? Unscaled(a, type.scale) < Unscaled(b, type.scale) : a < b;
}

}  // namespace silt::iceberg
