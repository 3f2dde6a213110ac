#include "engine/scan/row_producer.h"

#include <cstring>

#include "duckdb.hpp"
#include "duckdb/common/vector/list_vector.hpp"
#include "duckdb/common/vector/string_vector.hpp"
#include "duckdb/common/vector/struct_vector.hpp"

namespace silt::engine {

using duckdb::ListVector;
using duckdb::PhysicalType;

void ColumnWriter::Begin(duckdb::Vector& vector, size_t capacity) {
  Attach(vector, capacity, 0);
}

// Capacities are multiples of 64, so whole words of the validity mask are new.
void ColumnWriter::Attach(duckdb::Vector& vector, size_t capacity, size_t first_unset_row) {
  vector_ = &vector;
  capacity_ = capacity;
  data_ = vector.BufferMutable().GetData();
  auto& validity = duckdb::FlatVector::ValidityMutable(vector);
  if (first_unset_row == 0) {
    validity.Initialize(capacity);
  }
  validity_ = validity.GetData();
  std::fill(validity_ + (first_unset_row / 64), validity_ + (capacity / 64), 0);

  const PhysicalType type = vector.GetType().InternalType();
  is_list_ = type == PhysicalType::LIST;
  if (type == PhysicalType::STRUCT) {
    auto& fields = duckdb::StructVector::GetEntries(vector);
    children_.resize(fields.size());
    for (size_t i = 0; i < fields.size(); ++i) {
      children_[i].Attach(fields[i], capacity, first_unset_row);
    }
  } else if (is_list_ || type == PhysicalType::VARCHAR) {
    // Some of DuckDB's code follows offsets and pointers before it looks for NULL.
    const size_t width = duckdb::GetTypeIdSize(type);
    std::memset(static_cast<char*>(data_) + (first_unset_row * width), 0,
                (capacity - first_unset_row) * width);
  }
  if (is_list_ && first_unset_row == 0) {
    element_count_ = 0;
    children_.resize(1);
    children_[0].Attach(ListVector::GetChildMutable(vector), ListVector::GetListCapacity(vector),
                        0);
  }
}

void ColumnWriter::End() {
  if (is_list_) {
    ListVector::SetListSize(*vector_, element_count_);
  }
  for (ColumnWriter& child : children_) {
    child.End();
  }
}

void ColumnWriter::SetBytes(size_t row, std::string_view bytes) {
  const duckdb::string_t view(bytes.begin(), bytes.size());
  Set(row, view.IsInlined() ? view : duckdb::StringVector::AddStringOrBlob(*vector_, view));
}

void ColumnWriter::SetDecimal(size_t row, __int128 unscaled) {
  switch (vector_->GetType().InternalType()) {
    case PhysicalType::INT16:
      Set(row, static_cast<int16_t>(unscaled));
      break;
    case PhysicalType::INT32:
      Set(row, static_cast<int32_t>(unscaled));
      break;
    case PhysicalType::INT64:
      Set(row, static_cast<int64_t>(unscaled));
      break;
    default:
      Set(row, duckdb::hugeint_t(static_cast<int64_t>(unscaled >> 64U),
                                 static_cast<uint64_t>(unscaled)));
  }
}

void ColumnWriter::SetList(size_t row) {
  Set(row, duckdb::list_entry_t(element_count_, 0));
}

size_t ColumnWriter::AddElement(size_t row) {
  ColumnWriter& elements = children_[0];
  if (element_count_ == elements.capacity_) {
    // It keeps only as many elements as it knows of.
    ListVector::SetListSize(*vector_, element_count_);
    ListVector::Reserve(*vector_, 2 * element_count_);
    elements.Attach(ListVector::GetChildMutable(*vector_), 2 * element_count_, element_count_);
  }
  ++static_cast<duckdb::list_entry_t*>(data_)[row].length;
  return element_count_++;
}

void ColumnWriter::SetNull(size_t row) {
  validity_[row / 64] &= ~(uint64_t{1} << (row % 64));
  if (!is_list_) {
    for (ColumnWriter& field : children_) {
      field.SetNull(row);
    }
  }
}

}  // namespace silt::engine
