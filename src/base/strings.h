#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Letter case is that of ASCII, as in DuckDB's identifiers.
namespace silt {

inline bool IsDigit(char c) {
  return c >= '0' && c <= '9';
}
inline bool IsLetter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}
inline bool IsSpace(char c) {
  return c == ' ' || (c >= '\t' && c <= '\r');
}

std::string Lower(std::string_view text);
std::string Upper(std::string_view text);
bool EqualsIgnoreCase(std::string_view a, std::string_view b);
bool ContainsIgnoreCase(const std::vector<std::string>& words, std::string_view word);
std::string_view Trim(std::string_view text);
std::vector<std::string> Split(std::string_view text, char separator);
std::string Join(const std::vector<std::string>& parts, std::string_view separator);
std::string ReplaceAll(std::string_view text, std::string_view from, std::string_view to);

// Nothing unless the whole text is a decimal integer.
std::optional<int64_t> ParseInteger(std::string_view text);

// The first `count` characters of UTF-8 text.
std::string_view Utf8Prefix(std::string_view text, size_t count);
// The text, cut to a length that suits a message.
std::string Excerpt(std::string_view whole);

// The word that `word` is probably a misspelling of.
std::optional<std::string> NearestWord(std::string_view word,
                                       const std::vector<std::string>& words);
// A sentence that offers the nearest of `words`, or else lists them.
std::string Suggest(std::string_view word, const std::vector<std::string>& words);

}  // namespace silt
