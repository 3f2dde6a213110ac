#pragma once

#include <simdjson.h>

#include <optional>
#include <string>
#include <string_view>

#include "base/strings.h"
#include "sources/records/parser.h"

// JSON values as text. The calls throw BadRecord.
namespace silt::sources::records {

inline void CheckDepth(int depth) {
  if (depth > kMostNesting) {
    throw BadRecord("it is nested deeper than the limit of {} levels", kMostNesting);
  }
}

inline bool IsJsonNumber(std::string_view text) {
  size_t at = text.starts_with('-') ? 1 : 0;
  const auto skip_digits = [&] {
    const size_t start = at;
    while (at < text.size() && IsDigit(text[at])) {
      ++at;
    }
    return at > start;
  };
  bool is_valid = skip_digits();
  if (is_valid && at < text.size() && text[at] == '.') {
    ++at;
    is_valid = skip_digits();
  }
  if (is_valid && at < text.size() && (text[at] == 'e' || text[at] == 'E')) {
    at += text.substr(at + 1).starts_with('+') || text.substr(at + 1).starts_with('-') ? 2 : 1;
    is_valid = skip_digits();
  }
  return is_valid && at == text.size();
}

// Python writes NaN and Infinity, so they are taken too.
inline std::string_view LiteralOf(simdjson::ondemand::value& value) {
  std::string_view text = value.raw_json_token();
  while (!text.empty() && IsSpace(text.back())) {
    text.remove_suffix(1);
  }
  if (!IsJsonNumber(text) && text != "true" && text != "false" && text != "null" && text != "NaN" &&
      text != "Infinity" && text != "-Infinity") [[unlikely]] {
    throw BadRecord("it is not valid JSON ({} is no value)", Excerpt(text));
  }
  return text;
}

// As valid JSON without spacing, so that a file's layout does not show in its rows.
std::string Minified(simdjson::ondemand::value value, int depth);

// Checks all of the padded record. If it repeats a key, returns it with only the last value of
// each.
std::optional<std::string> WithoutRepeatedKeys(std::string_view record);

// No UTF-8 can hold half of a surrogate pair. If the record has one, returns it with the six
// characters of each such escape as text.
std::optional<std::string> WithHalvesAsText(std::string_view record);

}  // namespace silt::sources::records
