#include "sources/databases/binlog_values.h"

#include <array>

#include "base/clock.h"
#include "base/strings.h"

namespace silt::sources::databases {
namespace {

std::string Fraction(uint64_t micros, int digits) {
  return digits == 0 ? "" : fmt::format(".{:06}", micros).substr(0, digits + 1);
}

// Two digits go into each byte.
int64_t FractionUnit(int digits) {
  constexpr std::array kUnits = {0, 10'000, 100, 1};
  return kUnits.at((digits + 1) / 2);
}

}  // namespace

// Nine digits go into four bytes, counted outwards from the point. The first bit is set for a
// number that is not negative, and in one that is, all bits are inverted.
std::string ReadBinlogDecimal(ByteReader& reader, int precision, int scale) {
  constexpr std::array<size_t, 10> kBytesFor = {0, 1, 1, 2, 2, 3, 3, 4, 4, 4};
  if (scale > precision || precision <= 0) {
    throw Error("a decimal in the binary log is malformed");
  }
  const int whole = precision - scale;
  std::vector<int> groups = {whole % 9};
  groups.insert(groups.end(), (whole / 9) + (scale / 9), 9);
  groups.push_back(scale % 9);
  size_t size = 0;
  for (const int count : groups) {
    size += kBytesFor.at(count);
  }
  std::string bytes(reader.Take(size));
  const bool is_negative = bytes[0] >= 0;
  bytes[0] = static_cast<char>(static_cast<unsigned char>(bytes[0]) ^ 0x80U);
  for (char& byte : bytes) {
    byte = is_negative ? static_cast<char>(~static_cast<unsigned char>(byte)) : byte;
  }
  ByteReader parts(bytes);
  std::string digits;
  for (const int count : groups) {
    digits += count == 0 ? "" : fmt::format("{:0{}}", parts.BigEndian(kBytesFor.at(count)), count);
  }
  const std::string before = digits.substr(0, whole);
  const size_t first = before.find_first_not_of('0');
  return fmt::format("{}{}{}{}", is_negative ? "-" : "",
                     first == std::string::npos ? "0" : before.substr(first), scale > 0 ? "." : "",
                     digits.substr(whole));
}

std::string FormatPackedDateTime(int64_t packed, int digits) {
  const auto bits = static_cast<uint64_t>(packed);
  const uint64_t months = bits >> 46U;
  return fmt::format("{:04}-{:02}-{:02} {:02}:{:02}:{:02}{}", months / 13, months % 13,
                     (bits >> 41U) & 31U, (bits >> 36U) & 31U, (bits >> 30U) & 63U,
                     (bits >> 24U) & 63U, Fraction(bits & 0xFFFFFFU, digits));
}

std::string FormatPackedTime(int64_t packed, int digits) {
  const uint64_t bits = packed < 0 ? -static_cast<uint64_t>(packed) : packed;
  return fmt::format("{}{:02}:{:02}:{:02}{}", packed < 0 ? "-" : "", (bits >> 36U) & 1023U,
                     (bits >> 30U) & 63U, (bits >> 24U) & 63U, Fraction(bits & 0xFFFFFFU, digits));
}

std::string ReadBinlogDateTime(ByteReader& reader, int digits) {
  const uint64_t whole = reader.BigEndian(5) & 0x7F'FFFF'FFFFU;
  const uint64_t micros = reader.BigEndian((digits + 1) / 2) * FractionUnit(digits);
  return FormatPackedDateTime(static_cast<int64_t>((whole << 24U) + micros), digits);
}

std::string ReadBinlogTimestamp(ByteReader& reader, int digits) {
  const auto seconds = static_cast<int64_t>(reader.BigEndian(4));
  const uint64_t micros = reader.BigEndian((digits + 1) / 2) * FractionUnit(digits);
  return (seconds == 0
              ? "0000-00-00 00:00:00"
              : ReplaceAll(FormatIsoTime(seconds * kMicrosPerSecond).substr(0, 19), "T", " ")) +
         Fraction(micros, digits);
}

// The whole value is one number, offset so that it is never negative.
std::string ReadBinlogTime(ByteReader& reader, int digits) {
  const unsigned fraction_bits = 8 * ((digits + 1) / 2);
  const auto value = static_cast<int64_t>(reader.BigEndian(3 + (fraction_bits / 8)) -
                                          (uint64_t{0x800000} << fraction_bits));
  const uint64_t size = std::abs(value);
  const uint64_t micros = (size & ((uint64_t{1} << fraction_bits) - 1)) * FractionUnit(digits);
  const auto packed = static_cast<int64_t>(((size >> fraction_bits) << 24U) + micros);
  return FormatPackedTime(value < 0 ? -packed : packed, digits);
}

std::string SpellUuid(std::string_view bytes) {
  ByteReader reader(bytes);
  std::vector<std::string> groups;
  for (const size_t size : {4, 2, 2, 2, 6}) {
    groups.push_back(fmt::format("{:0{}x}", reader.BigEndian(size), 2 * size));
  }
  return Join(groups, "-");
}

// Unlike inet_ntop, the server shortens even a single group of zeros.
std::string SpellAddress(std::string_view bytes) {
  if (bytes.size() == 4) {
    const auto part = [&](size_t i) { return static_cast<unsigned char>(bytes[i]); };
    return fmt::format("{}.{}.{}.{}", part(0), part(1), part(2), part(3));
  }
  ByteReader reader(bytes);
  std::vector<std::string> groups;
  int gap_end = 0;
  int gap = 0;
  for (int i = 1, zeros = 0; i <= 8; ++i) {
    groups.push_back(fmt::format("{:x}", reader.BigEndian(2)));
    zeros = groups.back() == "0" ? zeros + 1 : 0;
    gap_end = zeros > gap ? i : gap_end;
    gap = std::max(gap, zeros);
  }
  if (gap == gap_end && (gap == 6 || (gap == 5 && groups[5] == "ffff"))) {
    return (gap == 6 ? "::" : "::ffff:") + SpellAddress(bytes.substr(12, 4));
  }
  const std::vector<std::string> after(groups.begin() + gap_end, groups.end());
  groups.resize(gap_end - gap);
  return Join(groups, ":") + (gap > 0 ? "::" : "") + Join(after, ":");
}

}  // namespace silt::sources::databases
