#include "engine/write/dictionary_limit.h"

#include <bitset>
#include <cmath>

#include "duckdb/common/vector/flat_vector.hpp"
#include "duckdb/common/vector_operations/vector_operations.hpp"

namespace silt::engine {
namespace {

// Estimated from the share of a bitmap that their hashes leave empty.
double CountDistinctValues(const duckdb::ColumnDataCollection& rows, duckdb::column_t column) {
  constexpr size_t kBits = size_t{1} << 17U;
  std::bitset<kBits> seen;
  for (duckdb::DataChunk& chunk : rows.Chunks({column})) {
    duckdb::Vector hashes(duckdb::LogicalType::HASH);
    duckdb::VectorOperations::Hash(chunk.data[0], hashes, chunk.size());
    hashes.Flatten();
    const auto* values = duckdb::FlatVector::GetData<duckdb::hash_t>(hashes);
    for (size_t row = 0; row < chunk.size(); ++row) {
      seen.set(values[row] % kBits);
    }
  }
  return -double{kBits} * std::log1p(-static_cast<double>(seen.count()) / (kBits + 1));
}

}  // namespace

std::optional<int64_t> LowerDictionaryLimit(const duckdb::ColumnDataCollection& row_group) {
  constexpr double kLeastLimit = 2048;
  const double own_limit = static_cast<double>(row_group.Count()) / 5;
  double limit = kLeastLimit;
  for (size_t i = 0; i < row_group.ColumnCount() && 2 * limit < own_limit; ++i) {
    if (row_group.Types()[i].IsNested()) {
      return std::nullopt;
    }
    // Later row groups may have more values.
    const double distinct = CountDistinctValues(row_group, i);
    limit = distinct <= own_limit ? std::max(limit, 2 * distinct) : limit;
  }
  return 2 * limit < own_limit ? std::optional<int64_t>(std::llround(limit)) : std::nullopt;
}

}  // namespace silt::engine
