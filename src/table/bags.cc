#include "table/bags.h"

#include <fmt/format.h>

#include "engine/quote.h"

namespace silt::table {

std::string BagDifference(const std::vector<std::string>& columns, const std::string& plus,
                          const std::string& minus) {
  return fmt::format(
      "SELECT {0}, sum({1})::BIGINT AS {1} FROM (SELECT {0}, 1 AS {1} FROM {2} UNION ALL "
      "SELECT {0}, -1 FROM {3}) AS both_sides GROUP BY {0} HAVING sum(both_sides.{1}) <> 0",
      engine::QuoteNames(columns), kWeightColumn, plus, minus);
}

}  // namespace silt::table
