#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/time_ranges.h"
#include "base/time_zone.h"

// The macros whose values differ from batch to batch.
namespace silt::project {

// What @source and @this_model are while a query is only being analysed. A time macro is then a
// column whose name is kMacroPrefix and its own.
inline constexpr std::string_view kSourcePlaceholder = "__silt_source.source";
inline constexpr std::string_view kThisPlaceholder = "__silt_this.this_model";
inline constexpr std::string_view kMacroPrefix = "__silt_macro_";

struct Bindings {
  std::string source{kSourcePlaceholder};
  std::string this_model{kThisPlaceholder};
  bool is_incremental = false;
  // Without these, the time macros are placeholders.
  std::optional<TimeRange> interval;
  std::optional<int64_t> now_micros;
  TimeZone zone;
};

struct MacroValue {
  std::string sql;
  std::string text;  // For @{name}.
};

// Names are in lower case.
const std::vector<std::string>& BatchMacroNames();
bool IsIntervalMacro(std::string_view name);
MacroValue BatchMacro(std::string_view name, const Bindings& bindings);

}  // namespace silt::project
