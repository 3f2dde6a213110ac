#pragma once

#include <algorithm>
#include <cstdint>

#include "base/json.h"

namespace silt::web {

// One page of a list.
struct Page {
  // Pages count from 1. A number that no page has gives the nearest one.
  Page(int64_t wanted, int64_t page_size, int64_t list_size)
      : size(page_size),
        total(list_size),
        number(std::clamp<int64_t>(wanted, 1, std::max<int64_t>((total + size - 1) / size, 1))) {}

  // The positions in the list at which it begins and ends.
  int64_t begin() const { return (number - 1) * size; }
  int64_t end() const { return std::min(number * size, total); }
  Json ToJson() const { return {{"number", number}, {"size", size}, {"total", total}}; }

  int64_t size;
  int64_t total;
  int64_t number;
};

}  // namespace silt::web
