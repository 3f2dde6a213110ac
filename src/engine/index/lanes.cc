#include "engine/index/lanes.h"

#include "engine/types.h"

namespace silt::engine {
namespace {

// A NULL repeats the value before it, so that it does not widen its lane's range.
template <typename T, typename ToWord>
void AppendWords(const duckdb::Vector& values, size_t begin, size_t end, std::vector<int64_t>& lane,
                 const ToWord& to_word) {
  const auto* data = duckdb::FlatVector::GetDataUnsafe<T>(values);
  const duckdb::ValidityMask& validity = duckdb::FlatVector::Validity(values);
  size_t first_valid = begin;
  while (first_valid < end && !validity.RowIsValid(first_valid)) {
    ++first_valid;
  }
  int64_t word = first_valid < end ? to_word(data[first_valid]) : 0;
  lane.resize(lane.size() + end - begin);
  int64_t* out = lane.data() + lane.size() - (end - begin);
  for (size_t row = begin; row < end; ++row) {
    *out++ = word = validity.RowIsValid(row) ? to_word(data[row]) : word;
  }
}

}  // namespace

ColumnLanes::ColumnLanes(const schema::DataType& type, size_t first_lane) : first_(first_lane) {
  const duckdb::PhysicalType physical = ToDuckDbType(type).InternalType();
  width_ = physical == duckdb::PhysicalType::VARCHAR ? kBytes : duckdb::GetTypeIdSize(physical);
}

void ColumnLanes::Append(const duckdb::Vector& values, size_t begin, size_t end,
                         Entries& entries) const {
  using duckdb::hugeint_t;
  using duckdb::string_t;
  const duckdb::ValidityMask& validity = duckdb::FlatVector::Validity(values);
  std::vector<int64_t>& nulls = entries.lanes[first_];
  nulls.resize(nulls.size() + end - begin);
  for (size_t row = begin; validity.CanHaveNull() && row < end; ++row) {
    nulls[nulls.size() - (end - row)] = validity.RowIsValid(row) ? 0 : 1;
  }
  std::vector<int64_t>& lane = entries.lanes[first_ + 1];
  const auto same = [](int64_t word) { return word; };
  switch (width_) {
    case kBytes:
      AppendWords<string_t>(values, begin, end, lane, [&](const string_t& text) {
        return entries.AddBytes({text.GetData(), text.GetSize()});
      });
      return AppendWords<string_t>(
          values, begin, end, entries.lanes[first_ + 2],
          [](const string_t& text) -> int64_t { return static_cast<int64_t>(text.GetSize()); });
    case 1:
      return AppendWords<int8_t>(values, begin, end, lane, same);
    case 2:
      return AppendWords<int16_t>(values, begin, end, lane, same);
    case 4:
      return AppendWords<int32_t>(values, begin, end, lane, same);
    case kWide:
      AppendWords<hugeint_t>(values, begin, end, lane,
                             [](hugeint_t number) { return static_cast<int64_t>(number.lower); });
      return AppendWords<hugeint_t>(values, begin, end, entries.lanes[first_ + 2],
                                    [](hugeint_t number) { return number.upper; });
    default:
      return AppendWords<int64_t>(values, begin, end, lane, same);
  }
}

std::vector<ColumnLanes> LayOut(const schema::Schema& columns, size_t first_lane) {
  std::vector<ColumnLanes> layout;
  for (const schema::Field& column : columns) {
    first_lane = layout.emplace_back(column.type, first_lane).end_lane();
  }
  return layout;
}

void AppendEntries(const duckdb::DataChunk& chunk, size_t begin, size_t end,
                   const std::vector<ColumnLanes>& columns, Entries& entries) {
  const size_t fixed = chunk.ColumnCount() - columns.size();
  for (size_t i = 0; i < fixed; ++i) {
    const auto* words = duckdb::FlatVector::GetData<int64_t>(chunk.data[i]);
    entries.lanes[i].insert(entries.lanes[i].end(), words + begin, words + end);
  }
  for (size_t i = 0; i < columns.size(); ++i) {
    columns[i].Append(chunk.data[fixed + i], begin, end, entries);
  }
}

}  // namespace silt::engine
