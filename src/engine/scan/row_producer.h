#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "schema/types.h"

namespace duckdb {
class Vector;
}

// How code outside the engine offers rows to SQL, in DuckDB's own memory and on all threads.
namespace silt::engine {

// One column of a chunk of rows. Every value starts out NULL.
class ColumnWriter {
 public:
  // For the engine: starts to fill `vector`, and completes it.
  void Begin(duckdb::Vector& vector, size_t capacity);
  void End();

  // T is the type's own representation: int32_t days for a date, int64_t microseconds for a
  // timestamp.
  template <typename T>
  void Set(size_t row, T value) {
    static_cast<T*>(data_)[row] = value;
    SetPresent(row);
  }
  // A string, which must be valid UTF-8, or binary.
  void SetBytes(size_t row, std::string_view bytes);
  void SetDecimal(size_t row, __int128 unscaled);
  // A struct, whose fields are then set in child(i) at the same row.
  void SetPresent(size_t row) { validity_[row / 64] |= uint64_t{1} << (row % 64); }
  // An array or map, which starts out empty.
  void SetList(size_t row);
  // Adds an element to the list last set, and returns its row in child(0). For a map that child is
  // a struct of key and value.
  size_t AddElement(size_t row);
  // Takes back what was set.
  void SetNull(size_t row);

  bool IsNull(size_t row) const { return (validity_[row / 64] >> (row % 64) & 1U) == 0; }
  ColumnWriter& child(size_t index) { return children_[index]; }

 private:
  void Attach(duckdb::Vector& vector, size_t capacity, size_t first_unset_row);

  duckdb::Vector* vector_ = nullptr;
  void* data_ = nullptr;
  uint64_t* validity_ = nullptr;
  size_t capacity_ = 0;
  bool is_list_ = false;
  size_t element_count_ = 0;
  std::vector<ColumnWriter> children_;
};

// One thread's share of a pass.
class RowReader {
 public:
  virtual ~RowReader() = default;
  // Writes up to `capacity` rows and returns their number, which is 0 only at the end.
  virtual size_t Fill(std::vector<ColumnWriter>& columns, size_t capacity) = 0;
};

// One pass over all the rows. Its calls are thread-safe.
class RowPass {
 public:
  virtual ~RowPass() = default;
  virtual std::unique_ptr<RowReader> NewReader() = 0;
  virtual double FractionDone() const = 0;
};

// A query may make any number of passes, also at the same time, and may abandon them.
class RowProducer {
 public:
  virtual ~RowProducer() = default;
  virtual const schema::Schema& schema() const = 0;
  // A column that `*` leaves out.
  virtual schema::Field hidden_column() const = 0;
  virtual int64_t EstimateRows() const = 0;
  // If `with_hidden`, the readers get the hidden column after the others.
  virtual std::unique_ptr<RowPass> StartPass(bool with_hidden) = 0;
};

}  // namespace silt::engine
