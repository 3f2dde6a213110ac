#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace silt::schema {

enum class TypeId : uint8_t {
  kVoid,  // Holds only NULLs.
  kBoolean,
  kByte,
  kShort,
  kInteger,
  kLong,
  kFloat,
  kDouble,
  kDecimal,
  kString,
  kBinary,
  kDate,
  kTimestamp,
  kTimestampNtz,
  kVariant,
  kStruct,
  kArray,
  kMap,
};

struct Field;

struct DataType {
  TypeId id = TypeId::kVoid;
  int precision = 0;
  int scale = 0;
  // A struct's fields, an array's "element", or a map's "key" and "value".
  std::vector<Field> children;

  static DataType Decimal(int precision, int scale);
  static DataType Struct(std::vector<Field> fields);
  static DataType Array(DataType element);
  static DataType Map(DataType key, DataType value);

  bool IsNested() const { return id >= TypeId::kStruct; }
  bool IsInteger() const { return id >= TypeId::kByte && id <= TypeId::kLong; }
  bool IsFloating() const { return id == TypeId::kFloat || id == TypeId::kDouble; }
  bool IsNumber() const { return id >= TypeId::kByte && id <= TypeId::kDecimal; }
  bool IsTimestamp() const { return id == TypeId::kTimestamp || id == TypeId::kTimestampNtz; }
  bool Contains(TypeId wanted) const;
};

struct Field {
  std::string name;
  DataType type;
  bool nullable = true;
  Json metadata = Json::object();
};

using Schema = std::vector<Field>;

// These keys of a field's metadata hold its default, the expression that generates it, a condition
// on its values, and the types that it had before it was widened.
inline constexpr const char* kDefaultKey = "CURRENT_DEFAULT";
inline constexpr const char* kGenerationKey = "delta.generationExpression";
inline constexpr const char* kInvariantKey = "delta.invariants";
inline constexpr const char* kTypeChangesKey = "delta.typeChanges";

// These are set for an identity column. The high-water mark is the last value that was generated.
inline constexpr const char* kIdentityStartKey = "delta.identity.start";
inline constexpr const char* kIdentityStepKey = "delta.identity.step";
inline constexpr const char* kIdentityMarkKey = "delta.identity.highWaterMark";
inline constexpr const char* kIdentityExplicitKey = "delta.identity.allowExplicitInsert";

// Names match whatever their letter case.
const Field* FindField(const Schema& schema, std::string_view name);
Field* FindField(Schema& schema, std::string_view name);
std::vector<std::string> FieldNames(const Schema& schema);

// Visits each struct field at any depth, parents first.
void ForEachField(const Schema& schema, const std::function<void(const Field&)>& visit);
void ForEachMutableField(Schema& schema, const std::function<void(Field&)>& visit);

// Ignores nullability and metadata.
bool SameType(const DataType& a, const DataType& b);
// Whether type widening allows this change of a primitive type.
bool IsWidening(const DataType& from, const DataType& to);
// The smallest decimal that holds all values of two integer or decimal types, if there is one.
std::optional<DataType> CommonDecimal(const DataType& a, const DataType& b);

// The spelling of Spark and Delta, as in "long" or "decimal(10,2)". Only for primitive types.
std::string PrimitiveName(const DataType& type);
std::optional<DataType> ParsePrimitive(std::string_view name);

Schema SchemaFromJson(const Json& json);
Json SchemaToJson(const Schema& schema);

}  // namespace silt::schema
