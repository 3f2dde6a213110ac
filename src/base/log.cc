#include "base/log.h"

#include <fmt/format.h>
#include <unistd.h>

#include <atomic>

#include "base/clock.h"
#include "base/secrets.h"

namespace silt {
namespace {

std::atomic<bool> has_json_logs = false;

}  // namespace

void UseJsonLogs() {
  has_json_logs = true;
}

bool HasJsonLogs() {
  return has_json_logs;
}

void Log(std::string_view level, std::string_view message, Json details) {
  std::string line;
  if (has_json_logs) {
    details.update(
        {{"time", FormatIsoTime(NowMicros()) + "Z"}, {"level", level}, {"message", message}});
    line = ToText(details) + "\n";
  } else {
    const char* erase_progress_bar = isatty(STDERR_FILENO) != 0 ? "\r\x1b[J" : "";
    line = fmt::format("{}{}: {}\n", erase_progress_bar, level, message);
  }
  line = Redact(std::move(line));
  std::fwrite(line.data(), 1, line.size(), stderr);
}

void Warn(std::string_view message) {
  Log("warning", message);
}

}  // namespace silt
