#include "base/units.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <map>

#include "base/clock.h"
#include "base/strings.h"

namespace silt {
namespace {

using Units = std::map<std::string, int64_t, std::less<>>;

// Removes one number with its unit from the start of `text`.
std::optional<int64_t> TakeQuantity(std::string_view& text, const Units& units) {
  double number = 0;
  const auto [end, error] =
      std::from_chars(text.begin(), text.end(), number, std::chars_format::fixed);
  if (error != std::errc()) {
    return std::nullopt;
  }
  text = Trim({end, text.end()});
  const std::string_view unit(text.begin(), std::ranges::find_if_not(text, IsLetter));
  text = Trim(text.substr(unit.size()));
  auto found = units.find(unit);
  if (found == units.end() && unit.ends_with('s')) {
    found = units.find(unit.substr(0, unit.size() - 1));
  }
  if (found == units.end()) {
    return std::nullopt;
  }
  const double quantity = number * static_cast<double>(found->second);
  if (quantity >= 0 && quantity < 1e18) {
    return static_cast<int64_t>(quantity);
  }
  return std::nullopt;
}

}  // namespace

std::optional<int64_t> ParseBytes(std::string_view text) {
  static const Units kUnits = {{"", 1},
                               {"b", 1},
                               {"byte", 1},
                               {"kb", 1'000},
                               {"mb", 1'000'000},
                               {"gb", 1'000'000'000},
                               {"tb", 1'000'000'000'000},
                               {"k", 1LL << 10},
                               {"m", 1LL << 20},
                               {"g", 1LL << 30},
                               {"t", 1LL << 40},
                               {"kib", 1LL << 10},
                               {"mib", 1LL << 20},
                               {"gib", 1LL << 30},
                               {"tib", 1LL << 40}};
  const std::string lower = Lower(Trim(text));
  std::string_view rest = lower;
  const auto bytes = TakeQuantity(rest, kUnits);
  return rest.empty() ? bytes : std::nullopt;
}

std::optional<int64_t> ParseDurationMillis(std::string_view text) {
  static const Units kUnits = {{"millisecond", 1},     {"second", 1000},
                               {"minute", 60'000},     {"hour", kMillisPerHour},
                               {"day", kMillisPerDay}, {"week", 7 * kMillisPerDay}};
  constexpr std::string_view kOptionalPrefix = "interval";
  const std::string lower = Lower(Trim(text));
  std::string_view rest = lower;
  if (rest.starts_with(kOptionalPrefix)) {
    rest = Trim(rest.substr(kOptionalPrefix.size()));
  }
  int64_t total = 0;
  do {
    const auto part = TakeQuantity(rest, kUnits);
    if (!part || __builtin_add_overflow(total, *part, &total)) {
      return std::nullopt;
    }
  } while (!rest.empty());
  return total;
}

std::string FormatBytes(int64_t bytes) {
  auto amount = static_cast<double>(bytes);
  const char* unit = nullptr;
  for (const char* larger : {"kB", "MB", "GB", "TB"}) {
    if (amount >= 1000) {
      amount /= 1000;
      unit = larger;
    }
  }
  return unit == nullptr ? Counted(bytes, "byte") : fmt::format("{:.1f} {}", amount, unit);
}

std::string FormatDuration(int64_t millis) {
  for (const auto& [unit_ms, name] :
       {std::pair(kMillisPerDay, "day"), {kMillisPerHour, "hour"}, {60'000, "minute"}}) {
    if (millis >= 2 * unit_ms || millis == unit_ms) {
      return Counted(millis / unit_ms, name);
    }
  }
  return Counted(millis / 1000, "second");
}

std::string FormatCount(int64_t count) {
  return fmt::format("{}", fmt::group_digits(count));
}

std::string Counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", FormatCount(count), noun, count == 1 ? "" : "s");
}

}  // namespace silt
