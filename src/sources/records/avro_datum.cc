#include "sources/records/avro_datum.h"

#include <algorithm>
#include <cstring>

#include "base/base64.h"
#include "base/decimal_text.h"
#include "base/strings.h"
#include "sources/records/encodings.h"
#include "sources/records/json_writing.h"
#include "sources/records/parser.h"

namespace silt::sources::records {
namespace {

using schema::DataType;
using schema::TypeId;

template <typename Real>
std::string RealText(AvroInput& input) {
  Real value = 0;
  std::memcpy(&value, input.Fixed(sizeof value).begin(), sizeof value);
  return JsonReal(value);
}

// The type for a field that two records of a union share. Text holds the values of any two.
DataType MergeBranchTypes(DataType type, const DataType& other) {
  if (type.IsNested() && type.id == other.id) {
    for (const schema::Field& field : other.children) {
      if (schema::Field* known = schema::FindField(type.children, field.name)) {
        known->type = MergeBranchTypes(known->type, field.type);
      } else {
        type.children.push_back(field);
      }
    }
    return type;
  }
  if (type.id == TypeId::kVoid || other.id == TypeId::kVoid) {
    return type.id == TypeId::kVoid ? other : type;
  }
  if (type.IsNested() || other.IsNested()) {
    return {TypeId::kString};
  }
  if (schema::SameType(type, other) || schema::IsWidening(other, type)) {
    return type;
  }
  return schema::IsWidening(type, other)
             ? other
             : schema::CommonDecimal(type, other).value_or(DataType{TypeId::kString});
}

bool IsTime(std::string_view logical_type) {
  return logical_type == "date" || logical_type.starts_with("timestamp-") ||
         logical_type.starts_with("local-timestamp-");
}

}  // namespace

AvroSchema::AvroSchema(std::string_view json, const std::vector<std::string>& referenced) {
  try {
    for (const std::string& other : referenced) {
      Read(Json::parse(other), "", 0);
    }
    root_ = datum_ = Read(Json::parse(json), "", 0);
  } catch (const Json::exception& error) {
    throw Unreadable("its Avro schema is malformed: {}", error.what());
  }
  if (root_->kind != Kind::kRecord) {
    root_ =
        &nodes_.emplace_back(Node{.kind = Kind::kRecord, .names = {"value"}, .children = {root_}});
  }
  const auto count = [&](Kind kind) {
    return std::ranges::count(datum_->children, kind, &Node::kind);
  };
  is_union_of_records_ = datum_->kind == Kind::kUnion && count(Kind::kRecord) > 1 &&
                         count(Kind::kRecord) + count(Kind::kNull) == std::ssize(datum_->children);
}

const AvroSchema::Node* AvroSchema::Read(const Json& json, const std::string& space, int depth) {
  if (depth > 2 * kMostNesting) {
    throw Unreadable("its Avro schema is nested deeper than the limit of {} levels", kMostNesting);
  }
  if (json.is_array()) {
    Node& node = nodes_.emplace_back(Kind::kUnion);
    for (const Json& branch : json) {
      node.children.push_back(Read(branch, space, depth + 1));
    }
    return &node;
  }
  if (json.is_string()) {
    for (const std::string& name :
         {space + "." + json.get<std::string>(), json.get<std::string>()}) {
      if (const auto found = named_.find(name); found != named_.end()) {
        return found->second;
      }
    }
    return ReadComplex({{"type", json}}, space, depth);
  }
  const Json& type = json.at("type");
  const bool only_refers = !type.is_string() || named_.contains(type) ||
                           named_.contains(space + "." + type.get<std::string>());
  return only_refers ? Read(type, space, depth + 1) : ReadComplex(json, space, depth);
}

const AvroSchema::Node* AvroSchema::ReadComplex(const Json& json, std::string space, int depth) {
  // In the order of Kind.
  static const std::vector<std::string> kKinds = {"null",   "boolean", "int",    "long",   "float",
                                                  "double", "bytes",   "string", "record", "enum",
                                                  "array",  "map",     "fixed"};
  const std::string type = json.at("type");
  const auto kind = std::ranges::find(kKinds, type == "error" ? "record" : type);
  if (kind == kKinds.end()) {
    throw Unreadable("its Avro schema uses the unknown type {}", type);
  }
  Node& node = nodes_.emplace_back(static_cast<Kind>(kind - kKinds.begin()),
                                   json.value("logicalType", ""), json.value("size", 0),
                                   json.value("precision", 0), json.value("scale", 0));
  node.connect_name = json.value("connect.name", "");
  // A logical type that is not valid is to be ignored.
  if (node.logical_type == "decimal" && (node.precision < 1 || node.scale < 0 ||
                                         node.scale > std::min(node.precision, int{INT16_MAX}))) {
    node.logical_type.clear();
  }
  if (auto name = Member<std::string>(json, "name")) {
    space = Member<std::string>(json, "namespace").value_or(space);
    if (name->find('.') != std::string::npos) {
      space = name->substr(0, name->rfind('.'));
    } else if (!space.empty()) {
      name = space + "." + *name;
    }
    named_[*name] = &node;
    node.full_name = *name;
  }
  if (node.kind == Kind::kRecord) {
    for (const Json& field : json.at("fields")) {
      node.names.push_back(field.at("name"));
      node.children.push_back(Read(field.at("type"), space, depth + 1));
    }
  } else if (node.kind == Kind::kEnum) {
    node.names = json.at("symbols");
  } else if (node.kind == Kind::kArray || node.kind == Kind::kMap) {
    node.children = {Read(json.at(node.kind == Kind::kMap ? "values" : "items"), space, depth + 1)};
  }
  return &node;
}

schema::Schema AvroSchema::Columns() const {
  std::vector<const Node*> open;
  if (!is_union_of_records_) {
    return TypeOf(*root_, open).children;
  }
  DataType merged;
  for (const Node* branch : datum_->children) {
    merged = MergeBranchTypes(merged, TypeOf(*branch, open));
  }
  return {{"value", merged}, {"record_type", {TypeId::kString}}};
}

std::string AvroSchema::ConnectName(const Node& node) {
  std::string name = node.connect_name;
  for (size_t i = 0; node.kind == Kind::kUnion && name.empty() && i < node.children.size(); ++i) {
    name = node.children[i]->connect_name;
  }
  return name;
}

DataType AvroSchema::TypeOf(const Node& node, std::vector<const Node*>& open) {
  // In the order of Kind.
  static constexpr std::array kTypes = {
      TypeId::kVoid,   TypeId::kBoolean, TypeId::kInteger, TypeId::kLong,   TypeId::kFloat,
      TypeId::kDouble, TypeId::kBinary,  TypeId::kString,  TypeId::kStruct, TypeId::kString,
      TypeId::kArray,  TypeId::kMap,     TypeId::kBinary,  TypeId::kVoid};
  DataType type{kTypes.at(static_cast<size_t>(node.kind))};
  if (type.id == TypeId::kBinary && node.logical_type == "decimal") {
    // One that no DECIMAL can hold is exact text.
    return node.precision > 38 ? DataType{TypeId::kString}
                               : DataType::Decimal(node.precision, node.scale);
  }
  if (type.IsInteger() && IsTime(node.logical_type)) {
    const TypeId timestamp =
        node.logical_type.starts_with("local") ? TypeId::kTimestampNtz : TypeId::kTimestamp;
    return {node.logical_type == "date" ? TypeId::kDate : timestamp};
  }
  if (std::ranges::count(open, &node) > 0) {
    return {};
  }
  open.push_back(&node);
  for (size_t i = 0; i < node.children.size(); ++i) {
    if (node.kind != Kind::kUnion || node.children[i]->kind != Kind::kNull) {
      type.children.push_back({node.kind == Kind::kRecord ? node.names[i] : "element",
                               TypeOf(*node.children[i], open),
                               true,
                               {{kConnectNameKey, ConnectName(*node.children[i])}}});
    }
  }
  open.pop_back();
  switch (node.kind) {
    case Kind::kMap:
      return DataType::Map({TypeId::kString}, type.children[0].type);
    case Kind::kUnion:
      return type.children.size() == 1 ? type.children[0].type : DataType();
    default:
      return type;
  }
}

void AvroSchema::AppendJson(AvroInput& input, std::string& json) const {
  AvroInput start = input;
  Append(*root_, input, json, json.size() + kMostRecordBytes, 0);
  if (is_union_of_records_) {
    if (const Node& branch = *datum_->children[start.Long()]; branch.kind == Kind::kRecord) {
      json.pop_back();
      AppendJsonString(branch.full_name, json += R"(,"record_type":)");
      json += '}';
    }
  }
}

void AvroSchema::AppendDatum(AvroInput& input, std::string& json) const {
  Append(*datum_, input, json, json.size() + kMostRecordBytes, 0);
}

void AvroSchema::Append(const Node& node, AvroInput& input, std::string& json, size_t limit,
                        int depth) {
  if (json.size() > limit || depth > 2 * kMostNesting) {
    throw Unreadable("a record is past the limit of 16 MiB, or of {} levels of nesting",
                     kMostNesting);
  }
  const char* separator = "";
  if (node.kind == Kind::kRecord) {
    json += '{';
    for (size_t i = 0; i < node.children.size(); ++i) {
      AppendJsonString(node.names[i], json += std::exchange(separator, ","));
      Append(*node.children[i], input, json += ':', limit, depth + 1);
    }
    json += '}';
  } else if (node.kind == Kind::kArray || node.kind == Kind::kMap) {
    json += node.kind == Kind::kMap ? '{' : '[';
    for (int64_t left = input.BlockSize(); left > 0;
         left = left > 1 ? left - 1 : input.BlockSize()) {
      json += std::exchange(separator, ",");
      if (node.kind == Kind::kMap) {
        AppendJsonString(input.Bytes(), json);
        json += ':';
      }
      Append(*node.children[0], input, json, limit, depth + 1);
    }
    json += node.kind == Kind::kMap ? '}' : ']';
  } else if (node.kind == Kind::kUnion || node.kind == Kind::kEnum) {
    const auto index = static_cast<size_t>(input.Long());
    if (index >= node.children.size() + node.names.size()) {
      throw Unreadable(
          "its Avro data is damaged: it chooses a branch or symbol that the schema lacks");
    }
    node.kind == Kind::kEnum ? AppendJsonString(node.names[index], json)
                             : Append(*node.children[index], input, json, limit, depth + 1);
  } else {
    AppendScalar(node, input, json);
  }
}

void AvroSchema::AppendScalar(const Node& node, AvroInput& input, std::string& json) {
  switch (node.kind) {
    case Kind::kNull:
      json += "null";
      break;
    case Kind::kBoolean:
      json += input.Fixed(1)[0] != 0 ? "true" : "false";
      break;
    case Kind::kInt:
    case Kind::kLong:
      json += IsTime(node.logical_type) ? TimeText(node.logical_type, input.Long())
                                        : std::to_string(input.Long());
      break;
    case Kind::kFloat:
      json += RealText<float>(input);
      break;
    case Kind::kDouble:
      json += RealText<double>(input);
      break;
    case Kind::kString:
      AppendJsonString(input.Bytes(), json);
      break;
    default: {
      const std::string_view bytes =
          node.kind == Kind::kFixed ? input.Fixed(node.size) : input.Bytes();
      json += node.logical_type == "decimal" ? DecimalText(bytes, node.scale)
                                             : '"' + EncodeBase64(bytes) + '"';
    }
  }
}

}  // namespace silt::sources::records
