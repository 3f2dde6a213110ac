#pragma once

#include <vector>

#include "duckdb.hpp"
#include "engine/session.h"
#include "schema/statistics.h"

namespace silt::engine {

// Gathers a file's statistics from the rows written to it. Parquet's own would do, but that DuckDB
// forgets a NaN in all but the last row group.
class StatisticsCollector {
 public:
  explicit StatisticsCollector(const WriteSpec& spec);

  void Add(duckdb::DataChunk& chunk);
  // Takes in what `other` has gathered, and empties it.
  void Absorb(StatisticsCollector& other);
  schema::Statistics Finish() const;

 private:
  struct Column {
    schema::ColumnPath path;
    std::vector<size_t> positions;  // In the chunk, then in each struct on the way.
    int64_t null_count = 0;
    duckdb::Value min;
    duckdb::Value max;

    void Include(const duckdb::Value& low, const duckdb::Value& high);
  };

  template <typename T>
  static void AddBounds(Column& column, duckdb::Vector& vector,
                        const duckdb::UnifiedVectorFormat& values, size_t count);

  int64_t row_count_ = 0;
  bool has_micros_;
  std::vector<Column> columns_;
};

}  // namespace silt::engine
