#include "schema/types.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "base/strings.h"

namespace silt::schema {
namespace {

// In the order of TypeId.
constexpr std::array<std::string_view, 15> kPrimitiveNames = {
    "void",    "boolean", "byte",   "short", "integer",   "long",          "float",  "double",
    "decimal", "string",  "binary", "date",  "timestamp", "timestamp_ntz", "variant"};

constexpr int kMostDigits = 38;

// More than any decimal has, for a type that is no exact number.
int WholeDigits(const DataType& type) {
  constexpr std::array kIntegerDigits = {3, 5, 10, 19};
  if (type.IsInteger()) {
    return kIntegerDigits.at(static_cast<size_t>(type.id) - static_cast<size_t>(TypeId::kByte));
  }
  return type.id == TypeId::kDecimal ? type.precision - type.scale : kMostDigits + 1;
}

DataType TypeFromJson(const Json& json) {
  const std::string name = json.is_string() ? json : json.at("type");
  if (name == "struct") {
    return DataType::Struct(SchemaFromJson(json));
  }
  if (name == "array") {
    DataType array = DataType::Array(TypeFromJson(json.at("elementType")));
    array.children[0].nullable = json.value("containsNull", true);
    return array;
  }
  if (name == "map") {
    DataType map =
        DataType::Map(TypeFromJson(json.at("keyType")), TypeFromJson(json.at("valueType")));
    map.children[1].nullable = json.value("valueContainsNull", true);
    return map;
  }
  if (name == "udt") {
    return TypeFromJson(json.at("sqlType"));
  }
  // Spark Connect spells out the default collation after a cast.
  if (auto primitive = ParsePrimitive(name == "string collate UTF8_BINARY" ? "string" : name)) {
    return *primitive;
  }
  throw Error("the table has a column of type {}, which silt cannot read", name);
}

Json TypeToJson(const DataType& type) {
  switch (type.id) {
    case TypeId::kStruct:
      return SchemaToJson(type.children);
    case TypeId::kArray:
      return {{"type", "array"},
              {"elementType", TypeToJson(type.children[0].type)},
              {"containsNull", type.children[0].nullable}};
    case TypeId::kMap:
      return {{"type", "map"},
              {"keyType", TypeToJson(type.children[0].type)},
              {"valueType", TypeToJson(type.children[1].type)},
              {"valueContainsNull", type.children[1].nullable}};
    default:
      return PrimitiveName(type);
  }
}

template <typename Fields, typename Visit>
void VisitFields(Fields& fields, bool are_struct_fields, const Visit& visit) {
  for (auto& field : fields) {
    if (are_struct_fields) {
      visit(field);
    }
    VisitFields(field.type.children, field.type.id == TypeId::kStruct, visit);
  }
}

template <typename Fields>
auto* FindIn(Fields& fields, std::string_view name) {
  const auto found = std::ranges::find_if(
      fields, [&](const Field& field) { return EqualsIgnoreCase(field.name, name); });
  return found == fields.end() ? nullptr : &*found;
}

}  // namespace

DataType DataType::Decimal(int precision, int scale) {
  return {.id = TypeId::kDecimal, .precision = precision, .scale = scale};
}

DataType DataType::Struct(std::vector<Field> fields) {
  return {.id = TypeId::kStruct, .children = std::move(fields)};
}

DataType DataType::Array(DataType element) {
  return {.id = TypeId::kArray, .children = {{"element", std::move(element)}}};
}

DataType DataType::Map(DataType key, DataType value) {
  return {.id = TypeId::kMap, .children = {{"key", std::move(key)}, {"value", std::move(value)}}};
}

bool DataType::Contains(TypeId wanted) const {
  return id == wanted || std::ranges::any_of(children, [&](const Field& child) {
           return child.type.Contains(wanted);
         });
}

const Field* FindField(const Schema& schema, std::string_view name) {
  return FindIn(schema, name);
}

Field* FindField(Schema& schema, std::string_view name) {
  return FindIn(schema, name);
}

std::vector<std::string> FieldNames(const Schema& schema) {
  std::vector<std::string> names;
  names.reserve(schema.size());
  for (const Field& field : schema) {
    names.push_back(field.name);
  }
  return names;
}

void ForEachField(const Schema& schema, const std::function<void(const Field&)>& visit) {
  VisitFields(schema, true, visit);
}

void ForEachMutableField(Schema& schema, const std::function<void(Field&)>& visit) {
  VisitFields(schema, true, visit);
}

bool SameType(const DataType& a, const DataType& b) {
  return a.id == b.id && a.precision == b.precision && a.scale == b.scale &&
         std::ranges::equal(a.children, b.children, [](const Field& x, const Field& y) {
           return x.name == y.name && SameType(x.type, y.type);
         });
}

bool IsWidening(const DataType& from, const DataType& to) {
  if (to.IsInteger()) {
    return from.IsInteger() && from.id < to.id;
  }
  if (to.id == TypeId::kDouble) {
    return from.id == TypeId::kFloat || (from.IsInteger() && from.id != TypeId::kLong);
  }
  if (to.id == TypeId::kDecimal && from.IsInteger()) {
    return to.precision - to.scale >= (from.id == TypeId::kLong ? 20 : 10);
  }
  if (to.id == TypeId::kDecimal && from.id == TypeId::kDecimal) {
    return to.precision > from.precision && to.scale >= from.scale &&
           to.precision - to.scale >= from.precision - from.scale;
  }
  return from.id == TypeId::kDate && to.id == TypeId::kTimestampNtz;
}

std::optional<DataType> CommonDecimal(const DataType& a, const DataType& b) {
  const int scale = std::max(a.scale, b.scale);
  const int precision = std::max(WholeDigits(a), WholeDigits(b)) + scale;
  return precision <= kMostDigits ? std::optional(DataType::Decimal(precision, scale))
                                  : std::nullopt;
}

std::string PrimitiveName(const DataType& type) {
  if (type.id == TypeId::kDecimal) {
    return fmt::format("decimal({},{})", type.precision, type.scale);
  }
  return std::string(kPrimitiveNames.at(static_cast<size_t>(type.id)));
}

std::optional<DataType> ParsePrimitive(std::string_view name) {
  constexpr std::string_view kDecimal = "decimal(";
  if (name.starts_with(kDecimal) && name.ends_with(')')) {
    const auto parts = Split(name.substr(kDecimal.size(), name.size() - kDecimal.size() - 1), ',');
    const int64_t precision = ParseInteger(Trim(parts[0])).value_or(0);
    const int64_t scale = parts.size() == 2 ? ParseInteger(Trim(parts[1])).value_or(-1) : -1;
    if (precision < 1 || precision > kMostDigits || scale < 0 || scale > precision) {
      return std::nullopt;
    }
    return DataType::Decimal(static_cast<int>(precision), static_cast<int>(scale));
  }
  if (name == "decimal") {
    return DataType::Decimal(10, 0);
  }
  const auto* found = std::ranges::find(kPrimitiveNames, name == "null" ? "void" : name);
  if (found == kPrimitiveNames.end()) {
    return std::nullopt;
  }
  return DataType{static_cast<TypeId>(found - kPrimitiveNames.begin())};
}

Schema SchemaFromJson(const Json& json) {
  Schema schema;
  for (const Json& field : json.at("fields")) {
    schema.push_back({.name = field.at("name"),
                      .type = TypeFromJson(field.at("type")),
                      .nullable = field.value("nullable", true),
                      .metadata = Member<Json>(field, "metadata").value_or(Json::object())});
  }
  return schema;
}

Json SchemaToJson(const Schema& schema) {
  Json fields = Json::array();
  for (const Field& field : schema) {
    fields.push_back({{"name", field.name},
                      {"type", TypeToJson(field.type)},
                      {"nullable", field.nullable},
                      {"metadata", field.metadata}});
  }
  return {{"type", "struct"}, {"fields", std::move(fields)}};
}

}  // namespace silt::schema
