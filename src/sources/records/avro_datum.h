#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/avro.h"
#include "schema/types.h"

// Avro's schemas and binary encoding. Values become JSON, so that they are fitted to columns, and
// rescued, just as JSON's are. All faults throw Unreadable.
namespace silt::sources::records {

// In the metadata of a field: what Kafka Connect calls its type, or empty.
inline constexpr const char* kConnectNameKey = "connect.name";

class AvroSchema {
 public:
  // `referenced` define named types that it uses, each after those that it uses itself.
  explicit AvroSchema(std::string_view json, const std::vector<std::string>& referenced = {});
  AvroSchema(const AvroSchema&) = delete;
  AvroSchema& operator=(const AvroSchema&) = delete;
  ~AvroSchema() = default;

  // A record's fields, or else one column named value. For a union of several records, that has the
  // fields of them all, and the column record_type names the record. Other unions of several types,
  // and types that hold themselves, are void.
  schema::Schema Columns() const;
  // Appends the next datum as a JSON object with those columns, on one line.
  void AppendJson(AvroInput& input, std::string& json) const;
  // Appends the next datum as it is, which for a schema such as "long" is no object.
  void AppendDatum(AvroInput& input, std::string& json) const;

 private:
  enum class Kind : uint8_t {
    kNull,
    kBoolean,
    kInt,
    kLong,
    kFloat,
    kDouble,
    kBytes,
    kString,
    kRecord,
    kEnum,
    kArray,
    kMap,
    kFixed,
    kUnion,
  };
  struct Node {
    Kind kind = Kind::kNull;
    std::string logical_type;
    int64_t size = 0;
    int precision = 0;
    int scale = 0;
    std::vector<std::string> names;  // Of fields or symbols.
    std::vector<const Node*> children;
    std::string connect_name;
    std::string full_name;
  };

  const Node* Read(const Json& json, const std::string& space, int depth);
  const Node* ReadComplex(const Json& json, std::string space, int depth);
  static std::string ConnectName(const Node& node);
  static schema::DataType TypeOf(const Node& node, std::vector<const Node*>& open);
  static void Append(const Node& node, AvroInput& input, std::string& json, size_t limit,
                     int depth);
  static void AppendScalar(const Node& node, AvroInput& input, std::string& json);

  std::deque<Node> nodes_;
  std::map<std::string, const Node*> named_;
  const Node* datum_ = nullptr;
  const Node* root_ = nullptr;  // The datum if that is a record, or else a record around it.
  bool is_union_of_records_ = false;
};

}  // namespace silt::sources::records
