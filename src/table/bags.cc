#include "table/bags.h"

#include <fmt/format.h>

#include "engine/sql/quote.h"

namespace silt::table {

std::string Weighted(const std::vector<std::string>& columns, const std::string& plus,
                     const std::string& minus) {
  return fmt::format("SELECT {0}, 1 AS {1} FROM {2} UNION ALL SELECT {0}, -1 FROM {3}",
                     engine::QuoteNames(columns), kWeightColumn, plus, minus);
}

std::string SumWeights(const std::vector<std::string>& columns, const std::string& query) {
  return fmt::format(
      "FROM (SELECT {0}, sum({1})::BIGINT AS {1} FROM {2} GROUP BY {0}) WHERE {1} <> 0",
      engine::QuoteNames(columns), kWeightColumn, engine::Enclose(query));
}

}  // namespace silt::table
