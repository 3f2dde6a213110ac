#include "iceberg/avro_file.h"

#include <cstring>
#include <deque>

#include "base/avro.h"
#include "base/decimal_text.h"
#include "base/ids.h"
#include "base/units.h"
#include "iceberg/values.h"

namespace silt::iceberg {
namespace {

constexpr std::string_view kAvroMagic = "Obj\x01";
constexpr int64_t kAvroSyncBytes = 16;

struct AvroNode {
  enum class Kind : uint8_t {
    kNull,
    kBoolean,
    kInteger,
    kFloat,
    kDouble,
    kBytes,
    kFixed,
    kRecord,
    kArray,
    kMap,
    kUnion,
  };
  struct Field {
    std::string name;
    std::string id;  // Empty if it has none.
  };

  Kind kind = Kind::kNull;
  int64_t size = 0;
  std::optional<int> decimal_scale;
  std::vector<Field> fields;
  std::vector<const AvroNode*> children;

  bool is_pair() const {
    return fields.size() == 2 && fields[0].name == "key" && fields[1].name == "value";
  }
};

class AvroTree {
 public:
  explicit AvroTree(const Json& schema) : root_(Parse(schema, 0)) {}

  const AvroNode& root() const { return *root_; }

  void RenameAs(const AvroTree& known) {
    std::map<std::string, std::string> names;
    for (const AvroNode& node : known.nodes_) {
      for (const AvroNode::Field& field : node.fields) {
        names[field.id] = field.name;
      }
    }
    for (AvroNode& node : nodes_) {
      for (AvroNode::Field& field : node.fields) {
        if (!field.id.empty() && !node.is_pair()) {
          field.name = names.contains(field.id) ? names[field.id] : field.id;
        }
      }
    }
  }

 private:
  const AvroNode* Parse(const Json& json, int depth) {
    using enum AvroNode::Kind;
    static const std::map<std::string, AvroNode::Kind> kKinds = {
        {"null", kNull},    {"boolean", kBoolean}, {"int", kInteger},   {"long", kInteger},
        {"enum", kInteger}, {"float", kFloat},     {"double", kDouble}, {"bytes", kBytes},
        {"string", kBytes}, {"fixed", kFixed},     {"record", kRecord}, {"array", kArray},
        {"map", kMap}};
    constexpr int kMostDepth = 16;
    const std::string type = json.is_array() ? "" : json.is_string() ? json : json.at("type");
    if (named_.contains(type)) {
      return named_[type];
    }
    if (depth > kMostDepth || (!json.is_array() && !kKinds.contains(type))) {
      throw Unreadable("its Avro schema is none that Iceberg has");
    }
    AvroNode node{json.is_array() ? kUnion : kKinds.at(type)};
    for (const Json& branch : node.kind == kUnion ? json : Json::array()) {
      node.children.push_back(Parse(branch, depth + 1));
    }
    for (const Json& field : node.kind == kRecord ? json.at("fields") : Json::array()) {
      const auto id = Member<int64_t>(field, "field-id");
      node.fields.push_back({field.at("name"), id ? std::to_string(*id) : ""});
      node.children.push_back(Parse(field.at("type"), depth + 1));
    }
    if (node.kind == kArray || node.kind == kMap) {
      node.children.push_back(Parse(json.at(node.kind == kMap ? "values" : "items"), depth + 1));
    }
    node.size = Member<int64_t>(json, "size").value_or(0);
    if (Member<std::string>(json, "logicalType") == "decimal") {
      node.decimal_scale = std::clamp(json.value("scale", 0), 0, 38);
    }
    const AvroNode* stored = &nodes_.emplace_back(std::move(node));
    if (const auto name = Member<std::string>(json, "name")) {
      named_[*name] = stored;
    }
    return stored;
  }

  std::deque<AvroNode> nodes_;
  std::map<std::string, const AvroNode*> named_;
  const AvroNode* root_;
};

template <typename Real>
Real DecodeReal(AvroInput& input) {
  Real value = 0;
  std::memcpy(&value, input.Fixed(sizeof value).begin(), sizeof value);
  return value;
}

// Each item of Iceberg's takes a byte at least.
int64_t CheckedCount(int64_t count, const AvroInput& input) {
  if (count < 0 || count > std::ssize(input.rest())) {
    throw Unreadable("its Avro data is damaged: a count is too large");
  }
  return count;
}

Json DecodeAvro(const AvroNode& node, AvroInput& input);

Json DecodeAvroRecord(const AvroNode& node, AvroInput& input) {
  Json record = node.is_pair() ? Json::array() : Json::object();
  for (size_t i = 0; i < node.children.size(); ++i) {
    Json value = DecodeAvro(*node.children[i], input);
    if (record.is_array()) {
      record.push_back(std::move(value));
    } else if (!value.is_null()) {
      record[node.fields[i].name] = std::move(value);
    }
  }
  return record;
}

Json DecodeAvro(const AvroNode& node, AvroInput& input) {
  using enum AvroNode::Kind;
  switch (node.kind) {
    case kNull:
      return {};
    case kBoolean:
      return input.Fixed(1)[0] != 0;
    case kInteger:
      return input.Long();
    case kFloat:
      return DecodeReal<float>(input);
    case kDouble:
      return DecodeReal<double>(input);
    case kBytes:
    case kFixed: {
      const std::string_view bytes = node.kind == kFixed ? input.Fixed(node.size) : input.Bytes();
      return node.decimal_scale ? DecimalText(bytes, *node.decimal_scale) : std::string(bytes);
    }
    case kRecord:
      return DecodeAvroRecord(node, input);
    case kUnion: {
      const int64_t branch = input.Long();
      if (branch < 0 || branch >= std::ssize(node.children)) {
        throw Unreadable("its Avro data is damaged: a union has no such branch");
      }
      return DecodeAvro(*node.children[branch], input);
    }
    default:
      break;
  }
  Json items = Json::array();
  while (int64_t left = CheckedCount(input.BlockSize(), input)) {
    for (; left > 0; --left) {
      const Json key = node.kind == kMap ? Json(input.Bytes()) : Json();
      Json item = DecodeAvro(*node.children[0], input);
      items.push_back(node.kind == kMap ? Json::array({key, item}) : std::move(item));
    }
  }
  return items;
}

void EncodeLong(int64_t value, std::string& out) {
  uint64_t bits = (static_cast<uint64_t>(value) << 1U) ^ (value < 0 ? UINT64_MAX : 0);
  for (; bits >= 0x80; bits >>= 7U) {
    out += static_cast<char>(bits | 0x80U);
  }
  out += static_cast<char>(bits);
}

void EncodeBytes(std::string_view bytes, std::string& out) {
  EncodeLong(std::ssize(bytes), out);
  out += bytes;
}

// A union is always of null and one type.
void EncodeAvro(const AvroNode& node, const Json& value, std::string& out) {
  using enum AvroNode::Kind;
  static const Json kAbsent;
  switch (node.kind) {
    case kBoolean:
      out += value.get<bool>() ? '\1' : '\0';
      break;
    case kInteger:
      EncodeLong(value, out);
      break;
    case kFloat:
    case kDouble:
      out +=
          BytesOf(value, {node.kind == kFloat ? schema::TypeId::kFloat : schema::TypeId::kDouble});
      break;
    case kBytes:
      EncodeBytes(value.get_ref<const std::string&>(), out);
      break;
    case kFixed: {
      const std::string bytes =
          BytesOf(value, schema::DataType::Decimal(38, node.decimal_scale.value_or(0)));
      SILT_CHECK(std::ssize(bytes) <= node.size);
      out.append(node.size - bytes.size(),
                 static_cast<unsigned char>(bytes[0]) < 0x80 ? '\0' : '\xFF');
      out += bytes;
      break;
    }
    case kRecord:
      for (size_t i = 0; i < node.children.size(); ++i) {
        const AvroNode::Field& field = node.fields[i];
        const auto found = value.find(value.contains(field.name) ? field.name : field.id);
        EncodeAvro(*node.children[i],
                   value.is_array()       ? value[i]
                   : found == value.end() ? kAbsent
                                          : *found,
                   out);
      }
      break;
    case kArray:
      EncodeLong(static_cast<int64_t>(value.size()), out);
      for (const Json& item : value) {
        EncodeAvro(*node.children[0], item, out);
      }
      out.append(value.empty() ? 0 : 1, '\0');
      break;
    case kUnion:
      EncodeLong(value.is_null() ? 0 : 1, out);
      EncodeAvro(*node.children[value.is_null() ? 0 : 1], value, out);
      break;
    default:
      break;
  }
}

}  // namespace

AvroHeader ReadAvroFile(std::string_view bytes, const Json& known,
                        const std::function<void(Json& record)>& visit) try {
  if (!bytes.starts_with(kAvroMagic)) {
    throw Unreadable("it does not start as an Avro file does");
  }
  AvroInput input(bytes.substr(kAvroMagic.size()));
  AvroHeader header;
  for (const Json& pair :
       DecodeAvro(AvroTree({{"type", "map"}, {"values", "bytes"}}).root(), input)) {
    header[pair[0]] = pair[1];
  }
  AvroTree tree(Json::parse(header["avro.schema"]));
  tree.RenameAs(AvroTree(known));
  const std::string_view sync = input.Fixed(kAvroSyncBytes);
  while (!input.rest().empty()) {
    const int64_t count = input.Long();
    const std::string block = UnpackAvroBlock(header["avro.codec"], input.Bytes(), 256 * kMebibyte);
    AvroInput records(block);
    for (int64_t left = CheckedCount(count, records); left > 0; --left) {
      Json record = DecodeAvro(tree.root(), records);
      visit(record);
    }
    if (!records.rest().empty() || input.Fixed(kAvroSyncBytes) != sync) {
      throw Unreadable("its Avro data is damaged: a block does not end where it should");
    }
  }
  return header;
} catch (const Json::exception& error) {
  throw Unreadable("it is not as Iceberg's specification has it: {}", error.what());
}

std::string WriteAvroFile(const Json& schema, AvroHeader header, const std::vector<Json>& records) {
  header["avro.schema"] = ToText(schema);
  header["avro.codec"] = "null";
  std::string out(kAvroMagic);
  EncodeLong(std::ssize(header), out);
  for (const auto& [key, value] : header) {
    EncodeBytes(key, out);
    EncodeBytes(value, out);
  }
  out += '\0';
  const Uuid sync = RandomUuid();
  out.append(sync.begin(), sync.end());
  if (!records.empty()) {
    const AvroTree tree(schema);
    std::string block;
    for (const Json& record : records) {
      EncodeAvro(tree.root(), record, block);
    }
    EncodeLong(std::ssize(records), out);
    EncodeBytes(block, out);
    out.append(sync.begin(), sync.end());
  }
  return out;
}

}  // namespace silt::iceberg
