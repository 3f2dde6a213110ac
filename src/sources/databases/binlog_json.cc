// MySQL's binary form of JSON.

#include <bit>

#include "base/base64.h"
#include "base/json.h"
#include "base/strings.h"
#include "sources/databases/binlog_values.h"
#include "sources/databases/mysql.h"

namespace silt::sources::databases {
namespace {

enum JsonTag : uint8_t {
  kSmallObject,
  kLargeObject,
  kSmallArray,
  kLargeArray,
  kJsonLiteral,
  kInt16,
  kUint16,
  kInt32,
  kUint32,
  kInt64,
  kUint64,
  kJsonDouble,
  kJsonString,
  kOpaque = 15,
};

std::string_view ReadCounted(ByteReader& reader) {
  uint64_t length = 0;
  for (unsigned shift = 0, more = 1; more != 0 && shift < 35; shift += 7) {
    const uint8_t byte = reader.Byte();
    length |= uint64_t{byte & 127U} << shift;
    more = byte & 128U;
  }
  return reader.Take(length);
}

// The shortest digits that give the number back, with an exponent only where it is far from 1.
std::string JsonDoubleText(double number) {
  const std::string scientific = fmt::format("{}", std::abs(number));
  const size_t e = scientific.find('e');
  std::string text = scientific;
  if (e != std::string::npos || std::abs(number) >= 1e15) {
    std::array<char, 32> buffer{};
    const std::string exact(
        buffer.data(),
        std::to_chars(buffer.begin(), buffer.end(), std::abs(number), std::chars_format::scientific)
            .ptr);
    const std::string mantissa = exact.substr(0, exact.find('e'));
    const std::string digits = ReplaceAll(mantissa, ".", "");
    const int exponent = std::stoi(exact.substr(exact.find('e') + 1));
    if (exponent < 0 && exponent >= -15) {
      text = "0." + std::string(-exponent - 1, '0') + digits;
    } else if (exponent < 0 || std::ssize(digits) <= exponent + 1) {
      text = fmt::format("{}e{}", mantissa, exponent);
    }
  }
  return (std::signbit(number) ? "-" : "") + text +
         (text.find_first_of(".e") == std::string::npos ? ".0" : "");
}

// A value of one of SQL's types.
std::string OpaqueText(ByteReader& reader) {
  const uint8_t code = reader.Byte();
  ByteReader value(ReadCounted(reader));
  if (code == MysqlType::kDecimal) {
    const int precision = value.Byte();
    const int scale = value.Byte();
    return ReadBinlogDecimal(value, precision, scale);
  }
  if (code == MysqlType::kTime) {
    return ToText(FormatPackedTime(static_cast<int64_t>(value.LittleEndian(8)), 6));
  }
  if (code == MysqlType::kDate || code == MysqlType::kDateTime || code == MysqlType::kTimestamp) {
    const std::string text = FormatPackedDateTime(static_cast<int64_t>(value.LittleEndian(8)), 6);
    return ToText(code == MysqlType::kDate ? text.substr(0, 10) : text);
  }
  return ToText(fmt::format("base64:type{}:{}", code, EncodeBase64(value.rest())));
}

void AppendJson(uint8_t tag, std::string_view bytes, int depth, std::string& text);

// A count and a size, the places of the keys, those of the values, and then both. Places count from
// the start, and a small value stands in that of its own.
void AppendContainer(uint8_t tag, std::string_view bytes, int depth, std::string& text) {
  const bool is_object = tag <= kLargeObject;
  const size_t width = tag == kLargeObject || tag == kLargeArray ? 4 : 2;
  ByteReader keys(bytes);
  const uint64_t count = keys.LittleEndian(width);
  keys.Take(width);
  ByteReader values = keys;
  values.Take(is_object ? count * (width + 2) : 0);
  const auto at = [&](uint64_t offset) {
    ByteReader reader(bytes);
    reader.Take(offset == 0 ? bytes.size() + 1 : offset);
    return reader;
  };
  text += is_object ? '{' : '[';
  for (uint64_t i = 0; i < count; ++i) {
    text += i > 0 ? ", " : "";
    if (is_object) {
      ByteReader key = at(keys.LittleEndian(width));
      text += ToText(key.Take(keys.LittleEndian(2))) + ": ";
    }
    const uint8_t inner = values.Byte();
    const bool is_inline = inner >= kJsonLiteral && inner <= (width == 4 ? kUint32 : kUint16);
    AppendJson(inner, is_inline ? values.Take(width) : at(values.LittleEndian(width)).rest(),
               depth + 1, text);
  }
  text += is_object ? '}' : ']';
}

void AppendJson(uint8_t tag, std::string_view bytes, int depth, std::string& text) {
  constexpr int kMostDepth = 200;
  ByteReader reader(bytes);
  if (tag <= kLargeArray && depth < kMostDepth) {
    AppendContainer(tag, bytes, depth, text);
  } else if (tag == kJsonLiteral) {
    const uint8_t literal = reader.Byte();
    text += literal == 0 ? "null" : (literal == 1 ? "true" : "false");
  } else if (tag >= kInt16 && tag <= kUint64) {
    const unsigned spare_bits = 64 - (16U << ((tag - kInt16) / 2U));
    const uint64_t bits = reader.LittleEndian((64 - spare_bits) / 8);
    text += tag % 2 == kUint16 % 2
                ? std::to_string(bits)
                : std::to_string(static_cast<int64_t>(bits << spare_bits) >> spare_bits);
  } else if (tag == kJsonDouble) {
    text += JsonDoubleText(std::bit_cast<double>(reader.LittleEndian(8)));
  } else if (tag == kJsonString) {
    text += ToText(ReadCounted(reader));
  } else if (tag == kOpaque) {
    text += OpaqueText(reader);
  } else {
    throw Error("a JSON value in the binary log is malformed");
  }
}

}  // namespace

std::string BinlogJsonText(std::string_view bytes) {
  if (bytes.empty()) {
    return "null";
  }
  std::string text;
  AppendJson(bytes[0], bytes.substr(1), 0, text);
  return text;
}

}  // namespace silt::sources::databases
