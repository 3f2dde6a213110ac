#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

// What the module with libprotobuf takes and gives. It turns a schema into plain values, so that
// nothing else needs that library.
namespace silt {

struct ProtobufFile {
  std::string name;  // As other files import it.
  std::string content;
  bool is_descriptor = false;  // Whether it is a serialized FileDescriptorProto, and not text.
};

struct ProtobufField {
  // With the numbers of descriptor.proto.
  enum class Type : uint8_t {
    kDouble = 1,
    kFloat = 2,
    kInt64 = 3,
    kUint64 = 4,
    kInt32 = 5,
    kFixed64 = 6,
    kFixed32 = 7,
    kBool = 8,
    kString = 9,
    kGroup = 10,
    kMessage = 11,
    kBytes = 12,
    kUint32 = 13,
    kEnum = 14,
    kSfixed32 = 15,
    kSfixed64 = 16,
    kSint32 = 17,
    kSint64 = 18,
  };

  std::string name;
  uint32_t number = 0;
  Type type = Type::kInt32;
  size_t target = 0;  // The index of its message or enum in ProtobufTypes.
  bool is_repeated = false;
  bool has_presence = false;  // Whether it is unset when absent, and does not have its default.
  int oneof = -1;
  std::map<std::string, std::string> parameters;  // Of its option confluent.field_meta.

  bool is_message() const { return type == Type::kMessage || type == Type::kGroup; }
};

struct ProtobufMessage {
  // All but the first two are well-known types, which have exactly their standard fields.
  enum class Meaning : uint8_t {
    kOrdinary,
    kMapEntry,  // Has a singular key and value, in that order.
    kWrapper,
    kEmpty,
    kTimestamp,
    kDuration,
    kDate,
    kDecimal,
    kStruct,
    kListValue,
    kValue,
  };

  std::string name;  // With its package.
  Meaning meaning = Meaning::kOrdinary;
  std::vector<ProtobufField> fields;
  int oneof_count = 0;
  std::vector<size_t> nested;  // The messages that a message index counts within it.
};

struct ProtobufTypes {
  std::vector<ProtobufMessage> messages;
  std::vector<std::map<int32_t, std::string>> enums;
  std::vector<size_t> top_level;  // The messages of the schema's own file.
};

// `files` are the schema and then those that it refers to. Sets `fault` if they cannot be used.
extern "C" void SiltDescribeProtobuf(const std::vector<ProtobufFile>& files, ProtobufTypes& types,
                                     std::string& fault);

}  // namespace silt
