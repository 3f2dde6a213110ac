#include "engine/types.h"

#include <array>
#include <cmath>

#include "base/clock.h"
#include "base/error.h"
#include "base/strings.h"

namespace silt::engine {
namespace {

using duckdb::LogicalType;
using duckdb::LogicalTypeId;
using schema::DataType;
using schema::TypeId;

// In the order of TypeId.
constexpr std::array kPrimitives = {
    LogicalTypeId::SQLNULL,      LogicalTypeId::BOOLEAN,   LogicalTypeId::TINYINT,
    LogicalTypeId::SMALLINT,     LogicalTypeId::INTEGER,   LogicalTypeId::BIGINT,
    LogicalTypeId::FLOAT,        LogicalTypeId::DOUBLE,    LogicalTypeId::DECIMAL,
    LogicalTypeId::VARCHAR,      LogicalTypeId::BLOB,      LogicalTypeId::DATE,
    LogicalTypeId::TIMESTAMP_TZ, LogicalTypeId::TIMESTAMP, LogicalTypeId::VARIANT};

// Readers parse only years of four digits.
bool IsPlainDay(int64_t days) {
  constexpr int64_t kYear1 = -719'162;
  constexpr int64_t kYear10000 = 2'932'897;
  return days >= kYear1 && days < kYear10000;
}

std::optional<schema::Bound> TimestampBound(int64_t micros, bool is_upper, std::string_view zone,
                                            bool is_exact) {
  if (!IsPlainDay(FloorDivide(micros, kMicrosPerDay))) {
    return std::nullopt;
  }
  if (is_exact) {
    return schema::Bound{FormatIsoTime(micros).append(zone), true};
  }
  // Statistics hold milliseconds. Rounding outwards is safe with readers that forget that.
  const int64_t rounded = FloorDivide(micros + (is_upper ? 999 : 0), 1000) * 1000;
  if (!IsPlainDay(FloorDivide(rounded, kMicrosPerDay))) {
    return std::nullopt;
  }
  const std::string text = FormatIsoTime(rounded);
  return schema::Bound{text.substr(0, text.size() - 3).append(zone), true};
}

std::optional<schema::Bound> StringBound(std::string_view text, bool is_upper) {
  constexpr size_t kPrefixCharacters = 32;
  constexpr std::string_view kHighestCharacter = "\xF4\x8F\xBF\xBF";
  std::string prefix(Utf8Prefix(text, kPrefixCharacters));
  if (is_upper && prefix.size() < text.size()) {
    if (text.substr(prefix.size()).starts_with(kHighestCharacter)) {
      return std::nullopt;
    }
    prefix += kHighestCharacter;
  }
  return schema::Bound{prefix, true};
}

}  // namespace

LogicalType ToDuckDbType(const DataType& type, schema::ColumnMapping mapping) {
  switch (type.id) {
    case TypeId::kDecimal:
      return LogicalType::DECIMAL(type.precision, type.scale);
    case TypeId::kVariant:
      return LogicalType::VARIANT();
    case TypeId::kArray:
      return LogicalType::LIST(ToDuckDbType(type.children[0].type, mapping));
    case TypeId::kMap:
      return LogicalType::MAP(ToDuckDbType(type.children[0].type, mapping),
                              ToDuckDbType(type.children[1].type, mapping));
    case TypeId::kStruct: {
      duckdb::child_list_t<LogicalType> fields;
      for (const schema::Field& field : type.children) {
        fields.emplace_back(schema::PhysicalName(field, mapping),
                            ToDuckDbType(field.type, mapping));
      }
      return LogicalType::STRUCT(std::move(fields));
    }
    default:
      return kPrimitives.at(static_cast<size_t>(type.id));
  }
}

DataType ToDeltaType(const LogicalType& type) {
  switch (type.id()) {
    case LogicalTypeId::DECIMAL:
      return DataType::Decimal(duckdb::DecimalType::GetWidth(type),
                               duckdb::DecimalType::GetScale(type));
    case LogicalTypeId::UTINYINT:
      return {TypeId::kShort};
    case LogicalTypeId::USMALLINT:
      return {TypeId::kInteger};
    case LogicalTypeId::UINTEGER:
      return {TypeId::kLong};
    case LogicalTypeId::UBIGINT:
      return DataType::Decimal(20, 0);
    case LogicalTypeId::HUGEINT:
    case LogicalTypeId::UHUGEINT:
      return DataType::Decimal(38, 0);
    case LogicalTypeId::TIMESTAMP_SEC:
    case LogicalTypeId::TIMESTAMP_MS:
    case LogicalTypeId::TIMESTAMP_NS:
      return {TypeId::kTimestampNtz};
    case LogicalTypeId::LIST:
      return DataType::Array(ToDeltaType(duckdb::ListType::GetChildType(type)));
    case LogicalTypeId::ARRAY:
      return DataType::Array(ToDeltaType(duckdb::ArrayType::GetChildType(type)));
    case LogicalTypeId::MAP:
      return DataType::Map(ToDeltaType(duckdb::MapType::KeyType(type)),
                           ToDeltaType(duckdb::MapType::ValueType(type)));
    case LogicalTypeId::STRUCT:
    case LogicalTypeId::TUPLE: {
      schema::Schema fields;
      for (const auto& [name, field_type] : duckdb::StructType::GetChildTypes(type)) {
        fields.push_back({name.GetIdentifierName(), ToDeltaType(field_type)});
      }
      return DataType::Struct(std::move(fields));
    }
    default: {
      const auto* found = std::ranges::find(kPrimitives, type.id());
      return {found == kPrimitives.end() ? TypeId::kString
                                         : static_cast<TypeId>(found - kPrimitives.begin())};
    }
  }
}

std::optional<duckdb::Value> PartitionValue(const schema::DataFile& file,
                                            const schema::Field& column,
                                            schema::ColumnMapping mapping) {
  const std::string name = schema::PhysicalName(column, mapping);
  auto found = file.partition_values.find(name);
  if (found == file.partition_values.end()) {
    found = std::ranges::find_if(file.partition_values, [&](const auto& entry) {
      return EqualsIgnoreCase(entry.first, name);
    });
  }
  if (found == file.partition_values.end()) {
    return std::nullopt;
  }
  const LogicalType type = ToDuckDbType(column.type);
  const std::string text = found->second.value_or("");
  if (text.empty()) {
    return duckdb::Value(type);
  }
  if (column.type.id == TypeId::kBinary) {
    return duckdb::Value::BLOB_RAW(text);
  }
  auto value = duckdb::Value(text).DefaultTryCastAs(type);
  if (!value) {
    throw Error("the partition value '{}' of {} is no valid {} for the column {}", text, file.path,
                type.ToString(), column.name);
  }
  return value;
}

std::optional<schema::Bound> ToBound(const duckdb::Value& value, bool is_upper, bool has_micros) {
  if (value.IsNull()) {
    return std::nullopt;
  }
  switch (value.type().id()) {
    case LogicalTypeId::TINYINT:
    case LogicalTypeId::SMALLINT:
    case LogicalTypeId::INTEGER:
    case LogicalTypeId::BIGINT:
      return schema::Bound{value.ToString()};
    case LogicalTypeId::DECIMAL: {
      // DuckDB leaves out the zero that JSON needs before the point.
      const std::string text = value.ToString();
      return schema::Bound{text.starts_with('.') ? "0" + text : ReplaceAll(text, "-.", "-0.")};
    }
    case LogicalTypeId::FLOAT:
    case LogicalTypeId::DOUBLE: {
      const auto number = value.GetValue<double>();
      return std::isfinite(number) ? std::optional(schema::Bound{Json(number).dump()})
                                   : std::nullopt;
    }
    case LogicalTypeId::VARCHAR:
      return StringBound(duckdb::StringValue::Get(value), is_upper);
    case LogicalTypeId::DATE: {
      const auto days = value.GetValueUnsafe<int32_t>();
      return IsPlainDay(days) ? std::optional(schema::Bound{FormatDate(days), true}) : std::nullopt;
    }
    case LogicalTypeId::TIMESTAMP:
      return TimestampBound(value.GetValueUnsafe<int64_t>(), is_upper, "", has_micros);
    case LogicalTypeId::TIMESTAMP_TZ:
      return TimestampBound(value.GetValueUnsafe<int64_t>(), is_upper, "Z", has_micros);
    default:
      return std::nullopt;
  }
}

}  // namespace silt::engine
