#include "base/decimal_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <vector>

namespace silt {

std::string DecimalText(std::string_view bytes, int scale) {
  constexpr uint64_t kBase = 1'000'000'000;
  const bool is_negative = !bytes.empty() && static_cast<signed char>(bytes[0]) < 0;
  std::vector<uint32_t> groups = {0};  // Of nine digits, the lowest first.
  const auto multiply_and_add = [&](uint64_t factor, uint64_t carry) {
    for (uint32_t& group : groups) {
      carry += group * factor;
      group = carry % kBase;
      carry /= kBase;
    }
    if (carry > 0) {
      groups.push_back(carry);
    }
  };
  for (const unsigned char byte : bytes) {
    multiply_and_add(256, is_negative ? 255 - byte : byte);
  }
  multiply_and_add(1, is_negative ? 1 : 0);
  std::string digits = std::to_string(groups.back());
  for (const uint32_t group : groups | std::views::reverse | std::views::drop(1)) {
    digits += fmt::format("{:09}", group);
  }
  if (scale > 0) {
    digits.insert(0, std::max<ptrdiff_t>(scale + 1 - std::ssize(digits), 0), '0');
    digits.insert(digits.size() - scale, ".");
  } else if (digits != "0") {
    digits.append(-scale, '0');
  }
  return is_negative ? "-" + digits : digits;
}

}  // namespace silt
