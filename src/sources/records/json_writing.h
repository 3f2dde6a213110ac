#pragma once

#include <fmt/format.h>

#include <cmath>
#include <string>
#include <string_view>

// For the formats whose values become JSON on their way to a row.
namespace silt::sources::records {

// Bytes that are no UTF-8 are left in, to be refused as a bad record.
inline void AppendJsonString(std::string_view text, std::string& json) {
  json += '"';
  for (const char c : text) {
    if (c == '"' || c == '\\') {
      json += '\\';
      json += c;
    } else if (static_cast<unsigned char>(c) < ' ') {
      json += fmt::format("\\u{:04x}", static_cast<int>(c));
    } else {
      json += c;
    }
  }
  json += '"';
}

// It never looks like an integer. NaN and Infinity are bare words, which silt's parser takes.
template <typename Real>
std::string JsonReal(Real value) {
  if (std::isinf(value)) {
    return value < 0 ? "-Infinity" : "Infinity";
  }
  const std::string text = std::isnan(value) ? "NaN" : fmt::format("{}", value);
  return text.find_first_of(".eN") == std::string::npos ? text + ".0" : text;
}

}  // namespace silt::sources::records
