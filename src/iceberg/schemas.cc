#include "iceberg/schemas.h"

#include "base/error.h"
#include "base/strings.h"

namespace silt::iceberg {
namespace {

using schema::DataType;
using schema::TypeId;

// Where several share a name, the first is what that is read as.
const std::vector<std::pair<std::string_view, TypeId>>& PrimitiveTypes() {
  static const std::vector<std::pair<std::string_view, TypeId>> kTypes = {
      {"boolean", TypeId::kBoolean},
      {"int", TypeId::kInteger},
      {"int", TypeId::kShort},
      {"int", TypeId::kByte},
      {"long", TypeId::kLong},
      {"float", TypeId::kFloat},
      {"double", TypeId::kDouble},
      {"date", TypeId::kDate},
      {"timestamp", TypeId::kTimestampNtz},
      {"timestamptz", TypeId::kTimestamp},
      {"string", TypeId::kString},
      {"string", TypeId::kVoid},
      {"unknown", TypeId::kVoid},
      {"binary", TypeId::kBinary},
      {"variant", TypeId::kVariant}};
  return kTypes;
}

void ReadPrimitiveType(const std::string& name, schema::Field& field) {
  const auto& types = PrimitiveTypes();
  const auto known = std::ranges::find(types, name, [](const auto& type) { return type.first; });
  if (known != types.end()) {
    field.type.id = known->second;
  } else if (name.starts_with("fixed[")) {
    field.type.id = TypeId::kBinary;
  } else if (ContainsIgnoreCase({"uuid", "time", "timestamp_ns", "timestamptz_ns"}, name)) {
    field.type.id = TypeId::kString;
    field.metadata[schema::kStoredTypeKey] = name;
  } else if (const auto decimal =
                 name.starts_with("decimal") ? schema::ParsePrimitive(name) : std::nullopt) {
    field.type = *decimal;
  } else {
    throw Error("the column {} is of type {}, which silt cannot read", field.name, name);
  }
}

// As text that DuckDB casts to the field's type.
std::string InitialValueText(const schema::Field& field, const Json& value) {
  if (value.is_structured()) {
    throw Error("the column {} has a nested default, which silt cannot read", field.name);
  }
  std::string text = value.is_string() ? value.get<std::string>() : value.dump();
  if (field.type.id == TypeId::kBinary) {
    const std::string digits = std::exchange(text, "");
    for (size_t at = 0; at < digits.size(); at += 2) {
      text += "\\x" + digits.substr(at, 2);
    }
  } else if (field.metadata.value(schema::kStoredTypeKey, "").starts_with("timestamp")) {
    text = ReplaceAll(text, "T", " ");
  }
  return text;
}

schema::Field ReadField(std::string name, int64_t id, const Json& type, const NameMapping& names,
                        int depth) {
  constexpr int kMostDepth = 64;
  schema::Field field{std::move(name)};
  field.metadata[schema::kIdKey] = id;
  const std::string kind = type.is_string() ? type : type.at("type");
  if (depth > kMostDepth) {
    throw Error("the column {} is nested too deeply", field.name);
  }
  field.type.id = kind == "list" ? TypeId::kArray : kind == "map" ? TypeId::kMap : TypeId::kStruct;
  if (type.is_string()) {
    ReadPrimitiveType(kind, field);
  }
  for (const std::string part : {"element", "key", "value"}) {
    if (type.contains(part)) {
      field.type.children.push_back(
          ReadField(part, type.at(part + "-id"), type[part], names, depth + 1));
    }
  }
  for (const Json& json : kind == "struct" ? type.at("fields") : Json::array()) {
    const int64_t child_id = json.at("id");
    schema::Field& child = field.type.children.emplace_back(
        ReadField(json.at("name"), child_id, json.at("type"), names, depth + 1));
    if (schema::FindField(field.type.children, child.name) != &child) {
      throw Error(
          "two columns are named {} but for their letter case, which SQL does not tell apart",
          child.name);
    }
    child.metadata[schema::kPhysicalNameKey] = fmt::format("field-{}", child_id);
    child.metadata[schema::kAliasesKey] = names.empty()              ? std::vector{child.name}
                                          : names.contains(child_id) ? names.at(child_id)
                                                                     : std::vector<std::string>();
    SetIfPresent(child.metadata, "comment", Member<std::string>(json, "doc"));
    if (const auto initial = Member<Json>(json, "initial-default")) {
      child.metadata[schema::kInitialValueKey] = InitialValueText(child, *initial);
    }
  }
  if (field.type.IsNested() && field.type.id != TypeId::kStruct &&
      field.type.children.size() != (field.type.id == TypeId::kMap ? 2 : 1)) {
    throw Error("the type of the column {} is malformed", field.name);
  }
  return field;
}

Json IcebergTypeOf(const DataType& type) {
  if (!type.IsNested()) {
    return PrimitiveTypeName(type);
  }
  if (type.id == TypeId::kStruct) {
    return {{"type", "struct"}, {"fields", FieldsToJson(type.children)}};
  }
  Json json = {{"type", type.id == TypeId::kMap ? "map" : "list"}};
  for (const schema::Field& part : type.children) {
    json[part.name] = IcebergTypeOf(part.type);
    json[part.name + "-id"] = IdOf(part);
  }
  json[type.children.back().name + "-required"] = false;
  return json;
}

void AddPlaces(const schema::Schema& fields, FieldPlace& parent,
               std::map<int64_t, FieldPlace>& places) {
  for (const schema::Field& field : fields) {
    parent.path.push_back(&field);
    places[IdOf(field)] = parent;
    if (field.type.id == TypeId::kStruct) {
      AddPlaces(field.type.children, parent, places);
    }
    parent.path.pop_back();
  }
}

}  // namespace

NameMapping ReadNameMapping(const Json& mapping) {
  NameMapping names;
  for (std::vector<const Json*> open = {&mapping}; !open.empty();) {
    const Json& fields = *open.back();
    open.pop_back();
    for (const Json& field : fields) {
      if (const auto id = Member<int64_t>(field, "field-id")) {
        names[*id] = field.at("names");
      }
      if (field.contains("fields")) {
        open.push_back(&field["fields"]);
      }
    }
  }
  return names;
}

Json NameMappingOf(const schema::Schema& schema, schema::ColumnMapping mapping) {
  Json fields = Json::array();
  for (const schema::Field& field : schema) {
    Json& json = fields.emplace_back(Json{
        {"field-id", IdOf(field)}, {"names", Json::array({schema::PhysicalName(field, mapping)})}});
    if (field.type.IsNested()) {
      json["fields"] = NameMappingOf(field.type.children, mapping);
    }
  }
  return fields;
}

schema::Schema ReadFields(const Json& fields, const NameMapping& names) {
  return ReadField("", 0, {{"type", "struct"}, {"fields", fields}}, names, 0).type.children;
}

Json FieldsToJson(const schema::Schema& schema) {
  Json fields = Json::array();
  for (const schema::Field& field : schema) {
    Json& json = fields.emplace_back(Json{{"id", IdOf(field)},
                                          {"name", field.name},
                                          {"required", false},
                                          {"type", IcebergTypeOf(field.type)}});
    SetIfPresent(json, "doc", Member<std::string>(field.metadata, "comment"));
  }
  return fields;
}

std::string PrimitiveTypeName(const DataType& type) {
  if (type.id == TypeId::kDecimal) {
    return fmt::format("decimal({}, {})", type.precision, type.scale);
  }
  const auto& types = PrimitiveTypes();
  return std::string(
      std::ranges::find(types, type.id, [](const auto& each) { return each.second; })->first);
}

int64_t IdOf(const schema::Field& field) {
  return schema::ColumnId(field).value_or(0);
}

int64_t HighestId(const schema::Schema& schema) {
  int64_t highest = 0;
  for (const schema::Field& field : schema) {
    highest = std::max({highest, IdOf(field), HighestId(field.type.children)});
  }
  return highest;
}

std::vector<std::string> FieldPlace::PhysicalNames(schema::ColumnMapping mapping) const {
  std::vector<std::string> names;
  names.reserve(path.size());
  for (const schema::Field* step : path) {
    names.push_back(schema::PhysicalName(*step, mapping));
  }
  return names;
}

std::map<int64_t, FieldPlace> PlacesIn(const schema::Schema& schema) {
  std::map<int64_t, FieldPlace> places;
  FieldPlace root;
  AddPlaces(schema, root, places);
  return places;
}

}  // namespace silt::iceberg
