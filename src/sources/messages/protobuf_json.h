#pragma once

#include <string>

#include "sources/messages/protobuf_wire.h"

namespace silt::sources::messages {

// Writes Protobuf's values as JSON that suits their columns. All faults throw BadRecord.
class ProtobufJsonWriter {
 public:
  ProtobufJsonWriter(const ProtobufTypes& types, WireScanner& scanner, std::string& json)
      : types_(types), scanner_(scanner), json_(json) {}

  // Appends an object with all fields of the type. `values` are what Scan gave at `depth`.
  void AppendObject(const ProtobufMessage& type, WireValues values, int depth);
  // Appends the name and the value of a field of such a message.
  void AppendMember(const ProtobufField& field, WireValues values, int depth);

 private:
  void AppendField(const ProtobufField& field, WireValues values, int depth);
  void AppendSingular(const ProtobufField& field, WireValues values, int depth);
  void AppendScalar(const ProtobufField& field, const WireValue& value);
  void AppendMap(const ProtobufField& field, WireValues entries, int depth);
  void AppendMessage(const ProtobufMessage& type, WireValues pieces, int depth);
  void AppendDynamic(const ProtobufMessage& type, WireValues values, int depth);

  const ProtobufTypes& types_;
  WireScanner& scanner_;
  std::string& json_;
  bool is_in_dynamic_ = false;  // Whether this is within a Struct, a ListValue or a Value.
};

// From the fields of a google.protobuf.Timestamp. Gives nothing if it is not valid.
std::optional<int64_t> TimestampMicros(int64_t seconds, int64_t nanos);

}  // namespace silt::sources::messages
