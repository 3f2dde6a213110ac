#pragma once

#include <memory>
#include <string>

namespace silt::sources::databases {

// Gives the warning if the result is still alive after five seconds.
[[nodiscard]] std::shared_ptr<void> WarnOfLongWait(std::string message);

}  // namespace silt::sources::databases
