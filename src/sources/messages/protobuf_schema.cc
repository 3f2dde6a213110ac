// The columns of a Protobuf message type.

#include "base/shared_library.h"
#include "base/strings.h"
#include "sources/messages/protobuf_json.h"
#include "sources/messages/protobuf_parser.h"
#include "sources/messages/writer_schema.h"

namespace silt::sources::messages {
namespace {

const SharedLibrary& ProtobufModule() {
  static const SharedLibrary kModule("libsilt_protobuf.so");
  return kModule;
}

// A decimal whose field does not state a type that DECIMAL has is exact text.
schema::DataType DecimalTypeOf(const ProtobufField& field) {
  const auto parameter = [&](const char* name) {
    const auto found = field.parameters.find(name);
    return found == field.parameters.end() ? -1 : ParseInteger(found->second).value_or(-1);
  };
  const int64_t precision = parameter("precision");
  const int64_t scale = parameter("scale");
  return precision >= 1 && precision <= 38 && scale >= 0 && scale <= precision
             ? schema::DataType::Decimal(static_cast<int>(precision), static_cast<int>(scale))
             : schema::DataType{schema::TypeId::kString};
}

class ProtobufColumns {
 public:
  explicit ProtobufColumns(const ProtobufTypes& types) : types_(types) {}

  schema::Schema FieldsOf(const ProtobufMessage& type) {
    constexpr int kMostFields = 10'000;
    open_.push_back(&type);
    schema::Schema fields;
    for (const ProtobufField& field : type.fields) {
      if (++field_count_ > kMostFields) {
        throw Unreadable("{} has more than {} columns and fields", open_[0]->name, kMostFields);
      }
      fields.push_back(Named(field.name, TypeOf(field)));
    }
    open_.pop_back();
    return fields;
  }

 private:
  using DataType = schema::DataType;
  using TypeId = schema::TypeId;

  // A double cannot take the place of a 64-bit integer.
  static schema::Field Named(std::string name, DataType type) {
    schema::Field field{std::move(name), std::move(type)};
    if (field.type.id == TypeId::kLong) {
      field.metadata[records::kLargeIntegersKey] = true;
    }
    return field;
  }

  DataType TypeOf(const ProtobufField& field) {
    if (!field.is_repeated) {
      return SingularTypeOf(field);
    }
    const ProtobufMessage* entry = field.is_message() ? &types_.messages[field.target] : nullptr;
    const bool is_map = entry != nullptr && entry->meaning == ProtobufMessage::Meaning::kMapEntry;
    DataType type = is_map ? DataType::Map({TypeId::kString}, SingularTypeOf(entry->fields[1]))
                           : DataType::Array(SingularTypeOf(field));
    type.children.back() = Named(type.children.back().name, type.children.back().type);
    return type;
  }

  DataType SingularTypeOf(const ProtobufField& field) {
    using enum ProtobufField::Type;
    switch (field.type) {
      case kDouble:
        return {TypeId::kDouble};
      case kFloat:
        return {TypeId::kFloat};
      case kInt32:
      case kSint32:
      case kSfixed32:
        return {TypeId::kInteger};
      case kUint64:
      case kFixed64:
        return DataType::Decimal(20, 0);
      case kBool:
        return {TypeId::kBoolean};
      case kString:
      case kEnum:
        return {TypeId::kString};
      case kBytes:
        return {TypeId::kBinary};
      case kGroup:
      case kMessage:
        return MessageTypeOf(field);
      default:
        return {TypeId::kLong};
    }
  }

  DataType MessageTypeOf(const ProtobufField& field) {
    using enum ProtobufMessage::Meaning;
    const ProtobufMessage& type = types_.messages[field.target];
    switch (type.meaning) {
      case kWrapper:
        return SingularTypeOf(type.fields[0]);
      case kEmpty:
        return {TypeId::kBoolean};
      case kTimestamp:
        return {TypeId::kTimestamp};
      case kDuration:
        return DataType::Decimal(21, 9);
      case kDate:
        return {TypeId::kDate};
      case kDecimal:
        return DecimalTypeOf(field);
      case kStruct:
      case kListValue:
      case kValue:
        return {TypeId::kString};
      default:
        // Where a type holds itself, the rest is JSON text.
        return std::ranges::count(open_, &type) > 0 || open_.size() >= records::kMostNesting / 2
                   ? DataType{TypeId::kString}
                   : DataType::Struct(FieldsOf(type));
    }
  }

  const ProtobufTypes& types_;
  std::vector<const ProtobufMessage*> open_;
  int field_count_ = 0;
};

class ProtobufWriterSchema final : public WriterSchema {
 public:
  ProtobufWriterSchema(const ProtobufTypes& types, const ProtobufMessage& type)
      : types_(types), type_(type), columns_(ProtobufColumns(types).FieldsOf(type)) {}

  const schema::Schema& columns() const override { return columns_; }

  std::string DecodeKey(std::string_view payload) const override {
    thread_local WireScanner scanner;
    scanner.unknown().clear();
    const WireValue whole{.bytes = payload};
    std::string json;
    ProtobufJsonWriter(types_, scanner, json)
        .AppendObject(type_, scanner.Scan(type_, {&whole, 1}, 0), 0);
    // Without such a field, different keys would look the same.
    if (!scanner.unknown().empty()) {
      throw records::BadRecord("it has a field {} that its schema lacks",
                               scanner.unknown()[0].number);
    }
    return json;
  }

  std::unique_ptr<records::RecordParser> NewParser(records::RowBuilder& builder,
                                                   records::RecordParser& rows) const override {
    return MakeProtobufParser(types_, type_, builder, rows);
  }

 private:
  const ProtobufTypes& types_;
  const ProtobufMessage& type_;
  schema::Schema columns_;
};

}  // namespace

ProtobufTypes ReadProtobufTypes(const std::vector<ProtobufFile>& files) {
  ProtobufTypes types;
  std::string fault;
  SILT_FROM_LIBRARY(ProtobufModule, SiltDescribeProtobuf)(files, types, fault);
  if (!fault.empty()) {
    throw Unreadable("{}", fault);
  }
  return types;
}

std::unique_ptr<WriterSchema> MakeProtobufSchema(const ProtobufTypes& types,
                                                 const std::vector<size_t>& indexes) {
  const ProtobufMessage* type = nullptr;
  for (const size_t index : indexes) {
    const std::vector<size_t>& choices = type != nullptr ? type->nested : types.top_level;
    if (index >= choices.size()) {
      return nullptr;
    }
    type = &types.messages[choices[index]];
  }
  return type != nullptr ? std::make_unique<ProtobufWriterSchema>(types, *type) : nullptr;
}

}  // namespace silt::sources::messages
