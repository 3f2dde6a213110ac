#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace silt {

inline constexpr int64_t kMebibyte = int64_t{1} << 20;

// Reads "4096", "500MB" or "1.5 GiB". KB, MB, GB and TB count in thousands; k, m, g and t, which
// Spark writes, and KiB to TiB count in 1024s.
std::optional<int64_t> ParseBytes(std::string_view text);

// Reads "30 days", "interval 1 week" or "2 hours 30 minutes".
std::optional<int64_t> ParseDurationMillis(std::string_view text);

// "1.5 MB"
std::string FormatBytes(int64_t bytes);
// "3 days", in the largest unit of which there are at least two.
std::string FormatDuration(int64_t millis);
// "1,234,567"
std::string FormatCount(int64_t count);
// "1 file", "2 files"
std::string Counted(int64_t count, std::string_view noun);

}  // namespace silt
