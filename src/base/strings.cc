#include "base/strings.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <numeric>

#include "base/secrets.h"

namespace silt {
namespace {

char LowerChar(char c) {
  return c >= 'A' && c <= 'Z' ? static_cast<char>(c + ('a' - 'A')) : c;
}

// Edits from `a` to `b`, where swapping two neighbours counts as one.
size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> before(b.size() + 1);
  std::vector<size_t> last(b.size() + 1);
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    before.swap(last);
    last.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t replace = last[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1);
      row[j] = std::min({last[j] + 1, row[j - 1] + 1, replace});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        row[j] = std::min(row[j], before[j - 2] + 1);
      }
    }
  }
  return row.back();
}

}  // namespace

std::string Lower(std::string_view text) {
  std::string lower(text);
  std::ranges::transform(lower, lower.begin(), LowerChar);
  return lower;
}

std::string Upper(std::string_view text) {
  std::string upper(text);
  for (char& c : upper) {
    c = c >= 'a' && c <= 'z' ? static_cast<char>(c - ('a' - 'A')) : c;
  }
  return upper;
}

bool EqualsIgnoreCase(std::string_view a, std::string_view b) {
  return std::ranges::equal(a, b, {}, LowerChar, LowerChar);
}

bool ContainsIgnoreCase(const std::vector<std::string>& words, std::string_view word) {
  return std::ranges::any_of(words, [&](const auto& each) { return EqualsIgnoreCase(each, word); });
}

std::string_view Trim(std::string_view text) {
  while (!text.empty() && IsSpace(text.front())) {
    text.remove_prefix(1);
  }
  while (!text.empty() && IsSpace(text.back())) {
    text.remove_suffix(1);
  }
  return text;
}

std::vector<std::string> Split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (size_t end = text.find(separator); end != std::string_view::npos;
       end = text.find(separator)) {
    parts.emplace_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  parts.emplace_back(text);
  return parts;
}

std::string Join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string joined;
  for (size_t i = 0; i < parts.size(); ++i) {
    joined.append(i == 0 ? "" : separator).append(parts[i]);
  }
  return joined;
}

std::string ReplaceAll(std::string_view text, std::string_view from, std::string_view to) {
  std::string replaced;
  for (size_t at = text.find(from); at != std::string_view::npos; at = text.find(from)) {
    replaced.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return replaced.append(text);
}

std::optional<int64_t> ParseInteger(std::string_view text) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end()) {
    return std::nullopt;
  }
  return value;
}

std::string_view Utf8Prefix(std::string_view text, size_t count) {
  for (size_t i = 0; i < text.size(); ++i) {
    const bool starts_character = (static_cast<unsigned char>(text[i]) & 0xC0U) != 0x80U;
    if (starts_character && count-- == 0) {
      return text.substr(0, i);
    }
  }
  return text;
}

std::string Excerpt(std::string_view whole) {
  // A secret that is cut off would no longer be recognized.
  const std::string shown = Redact(std::string(whole.substr(0, 4096)));
  const std::string_view text = shown;
  const std::string_view start = Utf8Prefix(text.substr(0, text.find('\n')), 80);
  return fmt::format("{}{}", start, start.size() < text.size() ? "..." : "");
}

std::optional<std::string> NearestWord(std::string_view word,
                                       const std::vector<std::string>& words) {
  const std::string lower = Lower(word);
  std::optional<std::string> nearest;
  size_t best = std::max<size_t>(2, word.size() / 3) + 1;
  for (const std::string& candidate : words) {
    const size_t distance = EditDistance(lower, Lower(candidate));
    if (distance < best && distance < word.size()) {
      best = distance;
      nearest = candidate;
    }
  }
  return nearest;
}

std::string Suggest(std::string_view word, const std::vector<std::string>& words) {
  constexpr size_t kMostListed = 20;
  if (const auto nearest = NearestWord(word, words)) {
    return fmt::format("Did you mean {}?", *nearest);
  }
  if (words.empty()) {
    return "There are none.";
  }
  // A schema's name may have been left out, or given alone.
  std::vector<std::string> listed = words;
  std::erase_if(listed, [&](const std::string& each) {
    return each.find('.') == std::string::npos || !ContainsIgnoreCase(Split(each, '.'), word);
  });
  if (listed.size() == 1) {
    return fmt::format("Did you mean {}?", listed[0]);
  }
  listed = listed.empty() ? words : listed;
  if (listed.size() > kMostListed) {
    listed.resize(kMostListed);
    listed.emplace_back("..");
  }
  return fmt::format("Choose from: {}.", Join(listed, ", "));
}

}  // namespace silt
