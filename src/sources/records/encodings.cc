#include "sources/records/encodings.h"

#include <fmt/format.h>

#include "base/clock.h"

namespace silt::sources::records {

std::string TimeText(std::string_view logical_type, int64_t count) {
  constexpr int64_t kFirstDay = -719'162;
  constexpr int64_t kLastDay = 2'932'896;
  const bool is_date = logical_type == "date";
  const bool in_nanos = logical_type.ends_with("nanos");
  const int64_t unit_micros = logical_type.ends_with("millis") ? 1000 : 1;
  const int64_t units = in_nanos ? FloorDivide(count, 1000) : count;
  const int64_t days = is_date ? count : FloorDivide(units, kMicrosPerDay / unit_micros);
  if (days < kFirstDay || days > kLastDay) {
    return std::to_string(count);
  }
  if (is_date) {
    return fmt::format("\"{}\"", FormatDate(days));
  }
  return fmt::format("\"{}{}{}\"", FormatIsoTime(units * unit_micros),
                     in_nanos ? fmt::format("{:03}", ((count % 1000) + 1000) % 1000) : "",
                     logical_type.starts_with("local") ? "" : "Z");
}

}  // namespace silt::sources::records
