#include "iceberg/data_files.h"

#include "base/clock.h"
#include "base/ids.h"
#include "base/strings.h"
#include "engine/scan/column_fit.h"
#include "iceberg/values.h"

namespace silt::iceberg {
namespace {

// Null for a field whose values silt does not hold in Iceberg's order.
const FieldPlace* OrderedField(const TableState& state, int64_t id) {
  const auto found = state.fields.find(id);
  return found == state.fields.end() || found->second.field().type.IsNested() ||
                 found->second.field().metadata.contains(schema::kStoredTypeKey)
             ? nullptr
             : &found->second;
}

template <typename Value>
std::optional<Value> ValueById(const Entry::ById<Value>& values, int64_t id) {
  const auto found = std::ranges::find(values, id, &std::pair<int64_t, Value>::first);
  return found == values.end() ? std::nullopt : std::optional(found->second);
}

// When the span with this number begins, under one of the transforms for times.
std::optional<int64_t> StartOfSpan(const std::string& transform, int64_t number) {
  constexpr int64_t kFurthest = 100'000'000;
  if (number < -kFurthest || number > kFurthest) {
    return std::nullopt;
  }
  if (transform == "hour" || transform == "day") {
    return number * (transform == "day" ? kMicrosPerDay : kMicrosPerDay / 24);
  }
  const int64_t months = transform == "year" ? 12 * number : number;
  const int64_t years = FloorDivide(months, 12);
  const auto days = std::abs(years) < 8000
                        ? DaysFromCivil(static_cast<int>(1970 + years),
                                        static_cast<int>(months - (12 * years) + 1), 1)
                        : std::nullopt;
  return days ? std::optional(*days * kMicrosPerDay) : std::nullopt;
}

// The least and the greatest datum that a row of the partition may have.
std::pair<Json, Json> RangeOfPartition(const std::string& transform, const Json& value,
                                       int64_t width, const schema::DataType& type) {
  if (transform == "identity" || (transform == "truncate" && type.id == schema::TypeId::kString)) {
    return {value, value};  // The scan takes the greatest text for a prefix.
  }
  if (!value.is_number_integer()) {
    return {};
  }
  const int64_t number = value;
  if (transform == "truncate") {
    return type.IsInteger() && number < INT32_MAX - width && number > INT32_MIN
               ? std::pair<Json, Json>(number, number + width - 1)
               : std::pair<Json, Json>();
  }
  // Old writers put times before 1970 into the next span.
  const bool is_of_times = ContainsIgnoreCase({"year", "month", "day", "hour"}, transform);
  const auto first = is_of_times && number > 0 ? StartOfSpan(transform, number) : std::nullopt;
  const auto next = first ? StartOfSpan(transform, number + 1) : std::nullopt;
  const int64_t unit = type.IsTimestamp() ? 1 : kMicrosPerDay;
  return next ? std::pair<Json, Json>(*first / unit, (*next / unit) - 1) : std::pair<Json, Json>();
}

void TakePartition(const PartitionField& field, const Json& value, const FieldPlace& place,
                   schema::ColumnStatistics& column) {
  const schema::DataType& type = place.field().type;
  const std::vector<std::string> parts = Split(ReplaceAll(field.transform, "]", ""), '[');
  const int64_t width = parts.size() > 1 ? ParseInteger(parts[1]).value_or(0) : 0;
  if (parts[0] == "bucket" && value.is_number_integer() && width > 0 &&
      (type.IsInteger() || type.IsTimestamp() || type.id == schema::TypeId::kDate ||
       type.id == schema::TypeId::kString)) {
    column.bucket = {value, width};
  }
  const auto [least, greatest] = width >= 0 && width <= INT32_MAX
                                     ? RangeOfPartition(parts[0], value, width, type)
                                     : std::pair<Json, Json>();
  column.min = column.min ? column.min : TextOf(least, type);
  column.max = column.max ? column.max : TextOf(greatest, type);
}

// As a scan would give it, or empty.
std::string PartitionValueText(const Json& value, const schema::Field& field) {
  const std::string stored_type = field.metadata.value(schema::kStoredTypeKey, "");
  std::string bytes = value.is_string() ? value.get<std::string>() : "";
  if (Uuid uuid{}; stored_type == "uuid" && bytes.size() == uuid.size()) {
    std::ranges::copy(bytes, uuid.begin());
    return FormatUuid(uuid);
  }
  if (stored_type == "time" && value.is_number_integer() && value >= 0 && value < kMicrosPerDay) {
    std::string text = Split(FormatIsoTime(value), 'T')[1];
    text.erase(text.find_last_not_of('0') + 1);
    return text.ends_with('.') ? text.substr(0, text.size() - 1) : text;
  }
  if (!stored_type.empty() || field.type.id == schema::TypeId::kBinary) {
    return stored_type.empty() ? bytes : "";
  }
  if (value.is_number_float() && field.type.IsFloating()) {
    return fmt::format("{}", value.get<double>());
  }
  return TextOf(value, field.type).value_or(schema::Bound()).text;
}

// A file that came from Hive does not hold the columns that it is partitioned by.
void TakeIdentityValue(const Json& value, const FieldPlace& place, schema::DataFile& file) {
  const std::string column = schema::PhysicalName(*place.path[0], schema::ColumnMapping::kId);
  // An empty value would stand for NULL.
  if (std::string text = place.path.size() == 1 ? PartitionValueText(value, place.field()) : "";
      !text.empty()) {
    file.partition_values[column] = std::move(text);
  } else if (!value.is_null()) {
    file.other_fields[engine::kRequiredColumnsField][column] = true;
  }
}

}  // namespace

schema::DataFile DataFileOf(const TableState& state, const Entry& entry) {
  schema::DataFile file{.path = state.Locate(entry.path), .size_bytes = entry.size_bytes};
  if (!EqualsIgnoreCase(entry.format, "parquet")) {
    throw Error(
        "{} is an {} file, and silt reads only Parquet in Iceberg tables. Rewrite the table's "
        "files.",
        file.path, entry.format);
  }
  schema::Statistics statistics{.row_count = entry.record_count};
  const auto column_of = [&](const FieldPlace& place) -> schema::ColumnStatistics& {
    return statistics.columns[place.PhysicalNames(schema::ColumnMapping::kId)];
  };
  for (const auto& [id, count] : entry.null_counts) {
    // Writers differ in whether they count the rows in which a field's struct is NULL.
    if (const FieldPlace* place = OrderedField(state, id);
        place != nullptr && place->path.size() == 1) {
      column_of(*place).null_count = count;
    }
  }
  for (const auto& [bounds, side] :
       {std::pair(&entry.lower_bounds, &schema::ColumnStatistics::min),
        std::pair(&entry.upper_bounds, &schema::ColumnStatistics::max)}) {
    for (const auto& [id, bytes] : *bounds) {
      if (const FieldPlace* place = OrderedField(state, id)) {
        const schema::DataType& type = place->field().type;
        column_of(*place).*side = TextOf(DatumOfBytes(bytes, type), type);
      }
    }
  }
  if (const auto spec = state.specs.find(entry.spec_id); spec != state.specs.end()) {
    for (const PartitionField& field : spec->second) {
      if (const FieldPlace* place = OrderedField(state, field.source_id)) {
        TakePartition(field, entry.partition.value(field.id, Json()), *place, column_of(*place));
      }
      if (field.transform == "identity" && state.fields.contains(field.source_id)) {
        TakeIdentityValue(entry.partition.value(field.id, Json()), state.fields.at(field.source_id),
                          file);
      }
    }
  }
  file.stats = statistics.ToJson();
  return file;
}

bool MayShareValue(const TableState& state, const Entry& a, const Entry& b, int64_t field_id) {
  const FieldPlace* place = OrderedField(state, field_id);
  if (place == nullptr || place->path.size() > 1 || place->field().type.IsFloating() ||
      (ValueById(a.null_counts, field_id) != 0 && ValueById(b.null_counts, field_id) != 0)) {
    return true;
  }
  const auto lies_below = [&](const Entry& lower, const Entry& upper) {
    const auto greatest = ValueById(lower.upper_bounds, field_id);
    const auto least = ValueById(upper.lower_bounds, field_id);
    const schema::DataType& type = place->field().type;
    const Json end = greatest ? DatumOfBytes(*greatest, type) : Json();
    const Json start = least ? DatumOfBytes(*least, type) : Json();
    return !end.is_null() && !start.is_null() && IsLess(end, start, type);
  };
  return !lies_below(a, b) && !lies_below(b, a);
}

}  // namespace silt::iceberg
