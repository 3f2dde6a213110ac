#include "base/log.h"

#include <fmt/format.h>
#include <unistd.h>

namespace silt {

void Warn(std::string_view message) {
  const char* erase_progress_bar = isatty(STDERR_FILENO) != 0 ? "\r\x1b[K" : "";
  fmt::print(stderr, "{}warning: {}\n", erase_progress_bar, message);
}

}  // namespace silt
