#pragma once

#include "duckdb.hpp"
#include "engine/index/block.h"
#include "engine/scan/row_producer.h"

// Between the values of flat columns and the lanes of an index.
namespace silt::engine {

// The lanes that every entry begins with. A key is its rank and its check together.
enum FixedLane : uint8_t { kRankLane, kCheckLane, kFileLane, kRowLane, kFixedLanes };

// One column. Its first lane says whether it is NULL. The next holds the bits of a number, or the
// offset of bytes. A third holds the upper bits of a wide decimal, or the length of the bytes.
class ColumnLanes {
 public:
  ColumnLanes(const schema::DataType& type, size_t first_lane);

  size_t end_lane() const { return first_ + (width_ == kBytes || width_ == kWide ? 3 : 2); }
  // `values` must be flat.
  void Append(const duckdb::Vector& values, size_t begin, size_t end, Entries& entries) const;

  // `source` is a Block or Entries.
  template <typename Source>
  void Copy(const Source& source, size_t entry, ColumnWriter& column, size_t row) const {
    if (source.Get(first_, entry) != 0) {
      return;
    }
    const int64_t word = source.Get(first_ + 1, entry);
    switch (width_) {
      case kBytes:
        return column.SetBytes(row, source.heap().substr(word, source.Get(first_ + 2, entry)));
      case 1:
        return column.Set(row, static_cast<int8_t>(word));
      case 2:
        return column.Set(row, static_cast<int16_t>(word));
      case 4:
        return column.Set(row, static_cast<int32_t>(word));
      case kWide:
        return column.Set(row, duckdb::hugeint_t(source.Get(first_ + 2, entry), word));
      default:
        return column.Set(row, word);
    }
  }

 private:
  static constexpr size_t kBytes = 0;
  static constexpr size_t kWide = 16;

  size_t first_;
  size_t width_;  // Of a value in DuckDB, in bytes.
};

// The lanes of these columns, one after the other from `first_lane`.
std::vector<ColumnLanes> LayOut(const schema::Schema& columns, size_t first_lane);

// Appends rows of a flat chunk. Its first columns are BIGINTs that each fill one lane, and its last
// are `columns`.
void AppendEntries(const duckdb::DataChunk& chunk, size_t begin, size_t end,
                   const std::vector<ColumnLanes>& columns, Entries& entries);

}  // namespace silt::engine
