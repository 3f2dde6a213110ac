#include <cstdint>
#include <cstdlib>

#include "fuzz/targets.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  silt::testing::Fuzz(std::getenv("FUZZ_TARGET"), {reinterpret_cast<const char*>(bytes), size});
  return 0;
}
