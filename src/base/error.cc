#include "base/error.h"

#include <cstdlib>

namespace silt {

void InvariantBroken(const char* condition, const char* file, int line) {
  fmt::print(stderr, "silt: internal error at {}:{}: expected {}\n", file, line, condition);
  std::abort();
}

}  // namespace silt
