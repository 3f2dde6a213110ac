#pragma once

#include <cstddef>
#include <functional>

namespace silt {

// Calls `work` with each index below `count`, several at a time and starting them in order. It is
// for work that mostly waits. After a failure no more are started, and the failure is thrown.
void ForEachAtOnce(size_t count, const std::function<void(size_t index)>& work,
                   size_t most_at_once = 8);

}  // namespace silt
