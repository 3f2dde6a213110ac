// Turns Protobuf messages into rows. A field whose column has its own type is written straight into
// that. Any other goes through JSON, and so is converted or rescued as in every format.

#include "sources/messages/protobuf_parser.h"

#include <bit>

#include "base/base64.h"
#include "base/strings.h"
#include "sources/messages/protobuf_json.h"
#include "sources/messages/writer_schema.h"

namespace silt::sources::messages {
namespace {

using records::Slot;
using schema::TypeId;

// Where a field's values go.
struct Target {
  std::optional<size_t> column;  // Among its struct's children. Nothing if it needs JSON.
  std::vector<Target> fields;    // Of its message type, if the column has a struct for that.
};

std::vector<Target> FindTargets(const ProtobufTypes& types, const ProtobufMessage& type,
                                const records::Column& parent) {
  std::map<std::string, int> uses;
  for (const ProtobufField& field : type.fields) {
    ++uses[Lower(field.name)];
  }
  std::vector<Target> targets;
  for (const ProtobufField& field : type.fields) {
    Target& target = targets.emplace_back();
    const auto column = std::ranges::find(parent.children, field.name, &records::Column::name);
    if (column == parent.children.end() || uses[Lower(field.name)] > 1 ||
        field.is_repeated != (column->type.id == TypeId::kArray)) {
      continue;
    }
    target.column = column - parent.children.begin();
    const records::Column& one = field.is_repeated ? column->children[0] : *column;
    if (field.is_message() && one.type.id == TypeId::kStruct) {
      target.fields = FindTargets(types, types.messages[field.target], one);
    }
  }
  return targets;
}

// These two return whether the column has the type.
template <typename T>
bool SetIfOfType(const Slot& slot, TypeId type, T value) {
  const bool fits = slot.column->type.id == type;
  if (fits && slot.writer != nullptr) {
    slot.writer->Set(slot.row, value);
  }
  return fits;
}

bool SetBytesIfOfType(const Slot& slot, TypeId type, std::string_view bytes) {
  const bool fits = slot.column->type.id == type;
  if (fits && slot.writer != nullptr) {
    slot.writer->SetBytes(slot.row, bytes);
  }
  return fits;
}

Slot SlotWithin(const Slot& parent, size_t index, size_t row) {
  return {&parent.column->children[index],
          parent.writer != nullptr ? &parent.writer->child(index) : nullptr, row};
}

class ProtobufParser final : public TranslatingParser {
 public:
  ProtobufParser(const ProtobufTypes& types, const ProtobufMessage& type,
                 records::RowBuilder& builder, records::RecordParser& rows)
      : TranslatingParser(rows),
        types_(types),
        type_(type),
        builder_(builder),
        is_event_(builder.shape().options().envelope != nullptr),
        targets_(is_event_ ? std::vector<Target>(type.fields.size())
                           : FindTargets(types, type, builder.shape().root())) {}

  bool Parse(std::string_view record) override {
    if (!is_event_ || !has_more()) {
      PutOrTranslate(record);
    }
    const bool is_row = json_.empty() || ParseJson();
    if (is_row && !scanner_.unknown().empty()) {
      RescueUnknown();
    }
    return is_row;
  }

 private:
  // Leaves the fields that it could not put in `json_`.
  void PutOrTranslate(std::string_view record) {
    scanner_.unknown().clear();
    json_.clear();
    const WireValue whole{.bytes = record};
    WireValues values = scanner_.Scan(type_, {&whole, 1}, 0);
    for (size_t i = 0; i < targets_.size(); ++i) {
      const WireValues own = TakeField(values, i);
      if (!targets_[i].column || !PutColumn(type_.fields[i], targets_[i], own)) {
        json_ += json_.empty() ? '{' : ',';
        ProtobufJsonWriter(types_, scanner_, json_).AppendMember(type_.fields[i], own, 0);
      }
    }
    if (!json_.empty() || is_event_) {
      json_ += json_.empty() ? "{}" : "}";
    }
  }

  // Leaves no trace if it fails.
  bool PutColumn(const ProtobufField& field, const Target& target, WireValues values) {
    const Slot slot = builder_.TopSlot(*target.column);
    const size_t unknown_count = scanner_.unknown().size();
    if (PutField(field, target, values, slot, 0)) {
      return true;
    }
    scanner_.unknown().resize(unknown_count);
    if (slot.writer != nullptr) {
      slot.writer->SetNull(slot.row);
    }
    return false;
  }

  bool PutField(const ProtobufField& field, const Target& target, WireValues values,
                const Slot& slot, int depth) {
    if (field.is_repeated) {
      if (slot.writer != nullptr) {
        slot.writer->SetList(slot.row);
      }
      for (size_t i = 0; i < values.size(); ++i) {
        const size_t row = slot.writer != nullptr ? slot.writer->AddElement(slot.row) : 0;
        if (!PutSingular(field, target, values.subspan(i, 1), SlotWithin(slot, 0, row), depth)) {
          return false;
        }
      }
    } else if ((!values.empty() || !field.has_presence) &&
               !PutSingular(field, target, values, slot, depth)) {
      return false;
    }
    records::RowBuilder::Claim(*slot.column, builder_.record_object());
    return true;
  }

  bool PutSingular(const ProtobufField& field, const Target& target, WireValues values,
                   const Slot& slot, int depth) {
    return field.is_message()
               ? PutMessage(types_.messages[field.target], target, values, slot, depth + 1)
               : PutScalar(field, LastOf(values), slot);
  }

  bool PutMessage(const ProtobufMessage& type, const Target& target, WireValues pieces,
                  const Slot& slot, int depth) {
    using enum ProtobufMessage::Meaning;
    const bool is_struct =
        type.meaning == kOrdinary && !target.fields.empty() && !slot.column->children.empty();
    if (!is_struct && type.meaning != kWrapper && type.meaning != kTimestamp) {
      return false;
    }
    WireValues values = scanner_.Scan(type, pieces, depth);
    if (type.meaning == kWrapper) {
      return PutScalar(type.fields[0], LastOf(values), slot);
    }
    if (type.meaning == kTimestamp) {
      const int64_t seconds = LastOf(TakeField(values, 0)).integer();
      const int64_t nanos = LastOf(values).integer();
      const auto micros = TimestampMicros(seconds, nanos);
      return micros && nanos % 1000 == 0 && SetIfOfType(slot, TypeId::kTimestamp, *micros);
    }
    if (slot.writer != nullptr) {
      slot.writer->SetPresent(slot.row);
    }
    for (size_t i = 0; i < type.fields.size(); ++i) {
      const Target& inner = target.fields[i];
      if (!inner.column || !PutField(type.fields[i], inner, TakeField(values, i),
                                     SlotWithin(slot, *inner.column, slot.row), depth)) {
        return false;
      }
    }
    return true;
  }

  bool PutScalar(const ProtobufField& field, const WireValue& value, const Slot& slot) const {
    using enum ProtobufField::Type;
    switch (field.type) {
      case kDouble:
        return SetIfOfType(slot, TypeId::kDouble, std::bit_cast<double>(value.bits));
      case kFloat:
        return SetIfOfType(slot, TypeId::kFloat,
                           std::bit_cast<float>(static_cast<uint32_t>(value.bits)));
      case kBool:
        return SetIfOfType(slot, TypeId::kBoolean, value.bits != 0);
      case kString:
        return SetBytesIfOfType(slot, TypeId::kString, value.bytes);
      case kBytes:
        return SetBytesIfOfType(slot, TypeId::kBinary, value.bytes);
      case kEnum: {
        const auto& names = types_.enums[field.target];
        const auto name = names.find(static_cast<int32_t>(value.bits));
        return name != names.end() && SetBytesIfOfType(slot, TypeId::kString, name->second);
      }
      case kUint64:
      case kFixed64: {
        const schema::DataType& type = slot.column->type;
        const bool fits = type.id == TypeId::kDecimal && type.precision >= 20 && type.scale == 0;
        if (fits && slot.writer != nullptr) {
          slot.writer->SetDecimal(slot.row, value.bits);
        }
        return fits;
      }
      default:
        return SetIfOfType(slot, TypeId::kLong, value.integer()) ||
               (std::in_range<int32_t>(value.integer()) &&
                SetIfOfType(slot, TypeId::kInteger, static_cast<int32_t>(value.bits)));
    }
  }

  void RescueUnknown() {
    Json fields = Json::array();
    for (const WireScanner::Unknown& field : scanner_.unknown()) {
      fields.push_back({{"message", field.message->name},
                        {"number", field.number},
                        {"bytes", EncodeBase64(field.bytes)}});
    }
    builder_.Rescue({"_unknown_fields"}, ToText(fields), true);
  }

  const ProtobufTypes& types_;
  const ProtobufMessage& type_;
  records::RowBuilder& builder_;
  bool is_event_;
  std::vector<Target> targets_;
  WireScanner scanner_;
};

}  // namespace

std::unique_ptr<records::RecordParser> MakeProtobufParser(const ProtobufTypes& types,
                                                          const ProtobufMessage& type,
                                                          records::RowBuilder& builder,
                                                          records::RecordParser& rows) {
  return std::make_unique<ProtobufParser>(types, type, builder, rows);
}

}  // namespace silt::sources::messages
