// Parses and links a Protobuf schema with libprotobuf, and describes its types as plain values.

#include <google/protobuf/compiler/parser.h>
#include <google/protobuf/descriptor.h>
#include <google/protobuf/descriptor.pb.h>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/unknown_field_set.h>

#include <algorithm>
#include <set>
#include <stdexcept>

#include "base/protobuf_types.h"
#include "stores/protobuf/standard_files.h"

namespace silt {
namespace {

namespace pb = google::protobuf;
using Meaning = ProtobufMessage::Meaning;

// A registry spells a map's entry out with the option map_entry, which libprotobuf refuses in text.
// So that option is given this name, which it leaves uninterpreted.
constexpr const char* kSpelledMapEntry = "silt_map_entry";

class FirstFault final : public pb::io::ErrorCollector, public pb::DescriptorPool::ErrorCollector {
 public:
  explicit FirstFault(std::string file) : file_(std::move(file)) {}

  void RecordError(int line, pb::io::ColumnNumber /*column*/, absl::string_view message) override {
    Note("line " + std::to_string(line + 1), message);
  }
  void RecordError(absl::string_view /*file*/, absl::string_view element,
                   const pb::Message* /*descriptor*/, ErrorLocation /*location*/,
                   absl::string_view message) override {
    Note(std::string(element), message);
  }

  void ThrowIfAny() const {
    if (!fault_.empty()) {
      throw std::runtime_error(fault_);
    }
  }

 private:
  void Note(const std::string& place, absl::string_view message) {
    if (fault_.empty()) {
      fault_ = "in " + file_ + ", at " + place + ": " + std::string(message);
    }
  }

  std::string file_;
  std::string fault_;
};

// The same text on the same lines, in a form that the parser takes without writing to stderr.
std::string Prepared(const std::string& text, FirstFault& fault) {
  pb::io::ArrayInputStream input(text.data(), static_cast<int>(text.size()));
  pb::io::Tokenizer tokens(&input, &fault);
  std::string prepared;
  int line = 0;
  while (tokens.Next()) {
    const std::string& token = tokens.current().text;
    if (prepared.empty() && token != "syntax" && token != "edition") {
      prepared = R"(syntax = "proto2";)";
    }
    prepared.append(tokens.current().line - line, '\n').append(" ");
    line = tokens.current().line;
    const bool is_map_entry = token == "map_entry" && tokens.previous().text == "option";
    prepared += is_map_entry ? std::string("(") + kSpelledMapEntry + ")" : token;
  }
  return prepared.empty() ? R"(syntax = "proto2";)" : prepared;
}

pb::FileDescriptorProto Parse(const ProtobufFile& file) {
  pb::FileDescriptorProto parsed;
  if (!file.is_descriptor) {
    FirstFault fault(file.name);
    const std::string text = Prepared(file.content, fault);
    fault.ThrowIfAny();
    pb::io::ArrayInputStream input(text.data(), static_cast<int>(text.size()));
    pb::io::Tokenizer tokens(&input, &fault);
    pb::compiler::Parser parser;
    parser.RecordErrorsTo(&fault);
    parser.Parse(&tokens, &parsed);
    fault.ThrowIfAny();
  } else if (!parsed.ParseFromString(file.content)) {
    throw std::runtime_error(file.name + " is neither Protobuf's text nor a file descriptor");
  }
  parsed.set_name(file.name);
  return parsed;
}

// The values of the field `number` that are strings or messages.
std::vector<std::string> ValuesOf(const std::string& message, int number) {
  pb::UnknownFieldSet fields;
  std::vector<std::string> values;
  const int count = fields.ParseFromString(message) ? fields.field_count() : 0;
  for (int i = 0; i < count; ++i) {
    const pb::UnknownField& field = fields.field(i);
    if (field.number() == number && field.type() == pb::UnknownField::TYPE_LENGTH_DELIMITED) {
      values.emplace_back(field.length_delimited());
    }
  }
  return values;
}

std::map<std::string, std::string> ParametersOf(const pb::FieldDescriptor& field) {
  constexpr int kFieldMeta = 1088;
  constexpr int kParams = 2;
  std::map<std::string, std::string> parameters;
  for (const std::string& meta : ValuesOf(field.options().SerializeAsString(), kFieldMeta)) {
    for (const std::string& entry : ValuesOf(meta, kParams)) {
      const std::vector<std::string> keys = ValuesOf(entry, 1);
      const std::vector<std::string> values = ValuesOf(entry, 2);
      if (!keys.empty() && !values.empty()) {
        parameters[keys.back()] = values.back();
      }
    }
  }
  return parameters;
}

bool IsMapEntry(const pb::Descriptor& message) {
  const bool is_spelled =
      std::ranges::any_of(message.options().uninterpreted_option(), [](const auto& option) {
        return option.name_size() == 1 && option.name(0).name_part() == kSpelledMapEntry &&
               option.identifier_value() == "true";
      });
  return (is_spelled || message.options().map_entry()) && message.field_count() == 2 &&
         message.field(0)->number() == 1 && !message.field(0)->is_repeated() &&
         message.field(0)->message_type() == nullptr && !message.field(1)->is_repeated();
}

class Describer {
 public:
  Describer(const std::vector<ProtobufFile>& files, ProtobufTypes& types)
      : files_(files), types_(types) {
    // An import that only defines options need not be in the registry.
    pool_.AllowUnknownDependencies();
  }

  void Run() {
    const pb::FileDescriptor* root = Link(Parse(files_.at(0)));
    for (int i = 0; i < root->message_type_count(); ++i) {
      types_.top_level.push_back(IndexOf(root->message_type(i)));
    }
    // Describing a message finds further ones.
    while (types_.messages.size() < found_.size()) {
      types_.messages.push_back(Describe(*found_[types_.messages.size()]));
    }
  }

 private:
  const pb::FileDescriptor* Link(const pb::FileDescriptorProto& file) {
    for (const std::string& name : file.dependency()) {
      Import(name);
    }
    FirstFault fault(file.name());
    const pb::FileDescriptor* linked = pool_.BuildFileCollectingErrors(file, &fault);
    fault.ThrowIfAny();
    if (linked == nullptr) {
      throw std::runtime_error(file.name() + " is not valid");
    }
    return linked;
  }

  void Import(const std::string& name) {
    if (!imported_.insert(name).second) {
      return;
    }
    const auto& texts = stores::StandardProtobufFiles();
    if (const auto* own = pb::DescriptorPool::generated_pool()->FindFileByName(name)) {
      pb::FileDescriptorProto file;
      own->CopyTo(&file);
      standard_.insert(Link(file));
    } else if (const auto text = texts.find(name); text != texts.end()) {
      standard_.insert(Link(Parse({name, R"(syntax = "proto3";)" + std::string(text->second)})));
    } else if (const auto given = std::ranges::find(files_, name, &ProtobufFile::name);
               given != files_.end()) {
      Link(Parse(*given));
    }
  }

  size_t IndexOf(const pb::Descriptor* message) {
    const auto [known, is_new] = messages_.try_emplace(message, found_.size());
    if (is_new) {
      found_.push_back(message);
    }
    return known->second;
  }

  size_t IndexOf(const pb::EnumDescriptor* type) {
    const auto [known, is_new] = enums_.try_emplace(type, types_.enums.size());
    if (is_new) {
      auto& names = types_.enums.emplace_back();
      for (int i = 0; i < type->value_count(); ++i) {
        names.try_emplace(type->value(i)->number(), type->value(i)->name());
      }
    }
    return known->second;
  }

  Meaning MeaningOf(const pb::Descriptor& message) const {
    static const std::map<std::string_view, Meaning> kMeanings = {
        {"google.protobuf.Empty", Meaning::kEmpty},
        {"google.protobuf.Timestamp", Meaning::kTimestamp},
        {"google.protobuf.Duration", Meaning::kDuration},
        {"google.protobuf.Struct", Meaning::kStruct},
        {"google.protobuf.ListValue", Meaning::kListValue},
        {"google.protobuf.Value", Meaning::kValue},
        {"google.type.Date", Meaning::kDate},
        {"confluent.type.Decimal", Meaning::kDecimal}};
    if (standard_.contains(message.file())) {
      if (message.file()->name() == "google/protobuf/wrappers.proto") {
        return Meaning::kWrapper;
      }
      if (const auto known = kMeanings.find(message.full_name()); known != kMeanings.end()) {
        return known->second;
      }
    }
    return IsMapEntry(message) ? Meaning::kMapEntry : Meaning::kOrdinary;
  }

  ProtobufMessage Describe(const pb::Descriptor& message) {
    ProtobufMessage described;
    described.name = message.full_name();
    described.meaning = MeaningOf(message);
    described.oneof_count = message.real_oneof_decl_count();
    for (int i = 0; i < message.field_count(); ++i) {
      described.fields.push_back(Describe(*message.field(i)));
    }
    // Serializers count the messages as they were registered, and text leaves a map's entry out.
    for (int i = 0; i < message.nested_type_count(); ++i) {
      if (files_[0].is_descriptor || !message.nested_type(i)->options().map_entry()) {
        described.nested.push_back(IndexOf(message.nested_type(i)));
      }
    }
    return described;
  }

  ProtobufField Describe(const pb::FieldDescriptor& field) {
    ProtobufField described;
    described.name = field.name();
    described.number = field.number();
    described.type = static_cast<ProtobufField::Type>(field.type());
    described.is_repeated = field.is_repeated();
    described.has_presence = field.has_presence();
    described.parameters = ParametersOf(field);
    if (const pb::OneofDescriptor* oneof = field.real_containing_oneof()) {
      described.oneof = oneof->index();
    }
    if (const pb::Descriptor* message = field.message_type()) {
      RequireDefined(field, *message);
      described.target = IndexOf(message);
    } else if (const pb::EnumDescriptor* type = field.enum_type()) {
      RequireDefined(field, *type);
      described.target = IndexOf(type);
    }
    return described;
  }

  template <typename Type>
  static void RequireDefined(const pb::FieldDescriptor& field, const Type& type) {
    if (type.file()->is_placeholder()) {
      throw std::runtime_error(std::string(field.full_name()) + " has the type " +
                               std::string(type.full_name()) +
                               ", which neither the schema nor its references define");
    }
  }

  const std::vector<ProtobufFile>& files_;
  ProtobufTypes& types_;
  pb::DescriptorPool pool_;
  std::set<std::string> imported_;
  std::set<const pb::FileDescriptor*> standard_;
  std::vector<const pb::Descriptor*> found_;
  std::map<const pb::Descriptor*, size_t> messages_;
  std::map<const pb::EnumDescriptor*, size_t> enums_;
};

}  // namespace

void SiltDescribeProtobuf(const std::vector<ProtobufFile>& files, ProtobufTypes& types,
                          std::string& fault) {
  try {
    Describer(files, types).Run();
  } catch (const std::runtime_error& error) {
    fault = error.what();
  }
}

}  // namespace silt
