#include "engine/write/statistics_collector.h"

#include "duckdb/common/operator/comparison_operators.hpp"
#include "duckdb/common/vector/struct_vector.hpp"
#include "engine/types.h"

namespace silt::engine {

using duckdb::PhysicalType;

StatisticsCollector::StatisticsCollector(const WriteSpec& spec) : has_micros_(spec.is_for_iceberg) {
  for (const schema::ColumnPath& path : spec.indexed_columns) {
    Column& column = columns_.emplace_back();
    column.path = path;
    const schema::Schema* fields = &spec.columns;
    for (const std::string& name : path) {
      const auto found = std::ranges::find_if(*fields, [&](const schema::Field& field) {
        return schema::PhysicalName(field, spec.mapping) == name;
      });
      SILT_CHECK(found != fields->end());
      column.positions.push_back(found - fields->begin());
      fields = &found->type.children;
    }
  }
}

void StatisticsCollector::Column::Include(const duckdb::Value& low, const duckdb::Value& high) {
  if (!low.IsNull() && (min.IsNull() || low < min)) {
    min = low;
  }
  if (!high.IsNull() && (max.IsNull() || high > max)) {
    max = high;
  }
}

// DuckDB's comparisons put NaN above all numbers, so that a NaN shows in the maximum.
template <typename T>
void StatisticsCollector::AddBounds(Column& column, duckdb::Vector& vector,
                                    const duckdb::UnifiedVectorFormat& values, size_t count) {
  const T* data = duckdb::UnifiedVectorFormat::GetData<T>(values);
  size_t row = 0;
  while (!values.validity.RowIsValid(values.sel->get_index(row))) {
    ++row;
  }
  size_t lowest_row = row;
  size_t highest_row = row;
  T lowest = data[values.sel->get_index(row)];
  T highest = lowest;
  for (; row < count; ++row) {
    const size_t index = values.sel->get_index(row);
    if (!values.validity.RowIsValid(index)) {
      continue;
    }
    if (duckdb::GreaterThan::Operation(data[index], highest)) {
      highest = data[index];
      highest_row = row;
    } else if (duckdb::GreaterThan::Operation(lowest, data[index])) {
      lowest = data[index];
      lowest_row = row;
    }
  }
  column.Include(vector.GetValue(lowest_row), vector.GetValue(highest_row));
}

void StatisticsCollector::Add(duckdb::DataChunk& chunk) {
  const size_t count = chunk.size();
  row_count_ += static_cast<int64_t>(count);
  for (Column& column : columns_) {
    duckdb::Vector* vector = &chunk.data[column.positions[0]];
    for (size_t i = 1; i < column.positions.size(); ++i) {
      vector->Flatten();
      vector = &duckdb::StructVector::GetEntries(*vector)[column.positions[i]];
    }
    duckdb::UnifiedVectorFormat values;
    vector->ToUnifiedFormat(values);
    size_t nulls = 0;
    for (size_t row = 0; values.validity.CanHaveNull() && row < count; ++row) {
      nulls += values.validity.RowIsValid(values.sel->get_index(row)) ? 0 : 1;
    }
    column.null_count += static_cast<int64_t>(nulls);
    if (nulls == count || vector->GetType().id() == duckdb::LogicalTypeId::BLOB) {
      continue;
    }
    switch (vector->GetType().InternalType()) {
      case PhysicalType::INT8:
        AddBounds<int8_t>(column, *vector, values, count);
        break;
      case PhysicalType::INT16:
        AddBounds<int16_t>(column, *vector, values, count);
        break;
      case PhysicalType::INT32:
        AddBounds<int32_t>(column, *vector, values, count);
        break;
      case PhysicalType::INT64:
        AddBounds<int64_t>(column, *vector, values, count);
        break;
      case PhysicalType::INT128:
        AddBounds<duckdb::hugeint_t>(column, *vector, values, count);
        break;
      case PhysicalType::FLOAT:
        AddBounds<float>(column, *vector, values, count);
        break;
      case PhysicalType::DOUBLE:
        AddBounds<double>(column, *vector, values, count);
        break;
      case PhysicalType::VARCHAR:
        AddBounds<duckdb::string_t>(column, *vector, values, count);
        break;
      default:
        break;
    }
  }
}

void StatisticsCollector::Absorb(StatisticsCollector& other) {
  row_count_ += std::exchange(other.row_count_, 0);
  for (size_t i = 0; i < columns_.size(); ++i) {
    Column& theirs = other.columns_[i];
    columns_[i].null_count += std::exchange(theirs.null_count, 0);
    columns_[i].Include(std::exchange(theirs.min, duckdb::Value()),
                        std::exchange(theirs.max, duckdb::Value()));
  }
}

schema::Statistics StatisticsCollector::Finish() const {
  schema::Statistics statistics{.row_count = row_count_};
  for (const Column& column : columns_) {
    auto& result = statistics.columns[column.path];
    result.null_count = column.null_count;
    // Some readers take one bound without the other for no values at all.
    auto min = ToBound(column.min, false, has_micros_);
    auto max = ToBound(column.max, true, has_micros_);
    if (min && max) {
      result.min = std::move(min);
      result.max = std::move(max);
    }
  }
  return statistics;
}

}  // namespace silt::engine
