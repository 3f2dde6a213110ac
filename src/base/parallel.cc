#include "base/parallel.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <vector>

namespace silt {

void ForEachAtOnce(size_t count, const std::function<void(size_t index)>& work,
                   size_t most_at_once) {
  std::atomic<size_t> next = 0;
  const auto take_turns = [&] {
    try {
      for (size_t index = next++; index < count; index = next++) {
        work(index);
      }
    } catch (...) {
      next = count;
      throw;
    }
  };
  std::vector<std::future<void>> helpers;
  for (size_t i = 1; i < std::min(count, most_at_once); ++i) {
    helpers.push_back(std::async(std::launch::async, take_turns));
  }
  take_turns();
  for (std::future<void>& helper : helpers) {
    helper.get();
  }
}

}  // namespace silt
