#pragma once

#include <simdjson.h>

#include "base/strings.h"
#include "sources/records/row_builder.h"

namespace silt::sources::records {

// The value of one of simdjson's results. Throws BadRecord.
template <typename Result>
auto Checked(Result&& result) {
  if (result.error() != simdjson::SUCCESS) [[unlikely]] {
    std::string_view message = simdjson::error_message(result.error());
    // Further sentences speak to programmers.
    message = message.substr(0, message.find(". "));
    throw BadRecord("it is not valid JSON ({})", Trim(message.substr(message.find(':') + 1)));
  }
  return std::forward<Result>(result).value_unsafe();
}

// `text` must be padded.
inline simdjson::ondemand::document OpenJson(simdjson::ondemand::parser& parser,
                                             std::string_view text) {
  return Checked(
      parser.iterate(text.begin(), text.size(), text.size() + simdjson::SIMDJSON_PADDING));
}

// A value as it is written.
inline std::string_view RawJson(simdjson::ondemand::value value) {
  // simdjson would skip such a string as a key, and then read on past the end of its text.
  if (const std::string_view token = value.raw_json_token();
      token.starts_with('"') && *token.end() == ':') {
    throw BadRecord("it is not valid JSON (a colon follows a value)");
  }
  return Trim(Checked(value.raw_json()));
}

inline void CheckEnd(simdjson::ondemand::document& document) {
  if (!document.at_end()) {
    throw BadRecord("it is not valid JSON (there is more after the object)");
  }
}

}  // namespace silt::sources::records
