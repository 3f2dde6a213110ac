#include "project/batch_macros.h"

#include <fmt/format.h>

#include "base/strings.h"
#include "engine/sql/quote.h"

namespace silt::project {
namespace {

// Dates and hours are those of the model's zone. All else is in UTC, as timestamps are.
MacroValue TimeMacro(std::string_view form, int64_t micros, const TimeZone& zone) {
  const int64_t local = zone.ToLocal(micros);
  const int64_t days = FloorDivide(local, kMicrosPerDay);
  std::string time = ReplaceAll(ReplaceAll(FormatIsoTime(micros), "T", " "), ".000000", "");
  if (form == "ds" || form == "date") {
    return {(form == "date" ? "DATE " : "") + engine::QuoteText(FormatDate(days)),
            FormatDate(days)};
  }
  if (form == "ts" || form == "tstz") {
    time += form == "tstz" ? "+00:00" : "";
    return {engine::QuoteText(time), time};
  }
  if (form == "dt" || form == "dtntz") {
    return {engine::QuoteTime(micros), time};
  }
  const int64_t millis = FloorDivide(micros, 1000);
  std::string number = std::to_string(millis);
  if (form == "epoch") {
    number = fmt::format("{:.3f}", static_cast<double>(millis) / 1000);
  } else if (form == "hour") {
    number = std::to_string((local - (days * kMicrosPerDay)) / (kMillisPerHour * 1000));
  }
  return {number.starts_with('-') ? "(" + number + ")" : number, number};
}

}  // namespace

const std::vector<std::string>& BatchMacroNames() {
  static const auto kNames = [] {
    std::vector<std::string> names = {"source", "this_model", "is_incremental", "interval_start",
                                      "interval_end"};
    for (const char* moment : {"start", "end", "execution"}) {
      for (const char* form :
           {"ds", "date", "ts", "tstz", "dt", "dtntz", "epoch", "millis", "hour"}) {
        names.push_back(fmt::format("{}_{}", moment, form));
      }
    }
    return names;
  }();
  return kNames;
}

bool IsIntervalMacro(std::string_view name) {
  return name.starts_with("start_") || name.starts_with("end_") || name.starts_with("interval_");
}

MacroValue BatchMacro(std::string_view name, const Bindings& bindings) {
  if (name == "source" || name == "this_model") {
    const std::string& table = name == "source" ? bindings.source : bindings.this_model;
    return {table, table};
  }
  if (name == "is_incremental") {
    const char* truth = bindings.is_incremental ? "true" : "false";
    return {truth, truth};
  }
  if (IsIntervalMacro(name) ? !bindings.interval : !bindings.now_micros) {
    // In a path, the star stands for all files that any batch may read.
    return {fmt::format("{}{}", kMacroPrefix, name), "*"};
  }
  const std::string_view form = name.substr(name.find('_') + 1);
  if (name.starts_with("execution_")) {
    return TimeMacro(form, *bindings.now_micros, bindings.zone);
  }
  const auto [start, end] = *bindings.interval;
  if (name.starts_with("interval_")) {
    return TimeMacro("dt", form == "start" ? start : end, bindings.zone);
  }
  return TimeMacro(form, name.starts_with("start_") ? start : end - 1, bindings.zone);
}

}  // namespace silt::project
