#include "sources/messages/protobuf_wire.h"

#include <algorithm>
#include <cstring>
#include <ranges>

#include "sources/records/utf8.h"

namespace silt::sources::messages {
namespace {

enum class WireType : uint8_t { kVarint, kFixed64, kDelimited, kGroupStart, kGroupEnd, kFixed32 };

[[noreturn]] void FailAsDamaged(std::string_view cause) {
  throw records::BadRecord("its Protobuf data is damaged: {}", cause);
}

void CheckProtobufDepth(int depth) {
  if (depth > records::kMostNesting) {
    throw records::BadRecord("it is nested deeper than the limit of {} levels",
                             records::kMostNesting);
  }
}

// Takes Protobuf's primitives from the front of some bytes.
class WireInput {
 public:
  explicit WireInput(std::string_view bytes) : at_(bytes.begin()), end_(bytes.end()) {}

  bool empty() const { return at_ == end_; }
  const char* at() const { return at_; }

  uint64_t Varint() {
    uint64_t bits = 0;
    for (unsigned shift = 0; shift < 64 && at_ != end_; shift += 7) {
      const auto byte = static_cast<unsigned char>(*at_++);
      bits |= uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) {
        return bits;
      }
    }
    FailAsDamaged("a number is cut short or too long");
  }

  uint64_t Tag() {
    const uint64_t tag = Varint();
    if (tag < 8 || tag > UINT32_MAX) {
      FailAsDamaged("a field's number is not valid");
    }
    return tag;
  }

  // Reads what follows a tag with this field number and wire type.
  void Read(uint64_t number, WireType type, WireValue& value, int depth = 0) {
    switch (type) {
      case WireType::kVarint:
        value.bits = Varint();
        break;
      case WireType::kFixed64:
        std::memcpy(&value.bits, Take(8).begin(), 8);
        break;
      case WireType::kFixed32:
        std::memcpy(&value.bits, Take(4).begin(), 4);
        break;
      case WireType::kDelimited:
        value.bytes = Take(Varint());
        break;
      case WireType::kGroupStart:
        value.bytes = Group(number, depth + 1);
        break;
      default:
        FailAsDamaged("a field's wire type is not valid");
    }
  }

 private:
  std::string_view Take(uint64_t size) {
    if (size > static_cast<uint64_t>(end_ - at_)) {
      FailAsDamaged("it ends within a field");
    }
    return {std::exchange(at_, at_ + size), size};
  }

  std::string_view Group(uint64_t number, int depth) {
    CheckProtobufDepth(depth);
    const char* const start = at_;
    while (true) {
      const char* const end = at_;
      const uint64_t tag = Tag();
      const auto type = static_cast<WireType>(tag % 8);
      if (type == WireType::kGroupEnd && tag / 8 == number) {
        return {start, end};
      }
      WireValue skipped;
      Read(tag / 8, type, skipped, depth);
    }
  }

  const char* at_;
  const char* end_;
};

WireType WireTypeOf(ProtobufField::Type type) {
  using enum ProtobufField::Type;
  switch (type) {
    case kDouble:
    case kFixed64:
    case kSfixed64:
      return WireType::kFixed64;
    case kFloat:
    case kFixed32:
    case kSfixed32:
      return WireType::kFixed32;
    case kString:
    case kBytes:
    case kMessage:
      return WireType::kDelimited;
    case kGroup:
      return WireType::kGroupStart;
    default:
      return WireType::kVarint;
  }
}

// Turns what was read into the field's value.
void Interpret(const ProtobufField& field, WireValue& value) {
  using enum ProtobufField::Type;
  switch (field.type) {
    case kInt32:
    case kEnum:
    case kSfixed32:
      value.bits = int64_t{static_cast<int32_t>(value.bits)};
      break;
    case kUint32:
      value.bits &= UINT32_MAX;
      break;
    case kSint32:
      value.bits &= UINT32_MAX;
      [[fallthrough]];
    case kSint64:
      value.bits = (value.bits >> 1U) ^ -(value.bits & 1U);
      break;
    case kString:
      if (!records::IsUtf8(value.bytes)) {
        throw records::BadRecord("its field {} is not valid UTF-8", field.name);
      }
      break;
    default:
      break;
  }
}

// Fields mostly come in their order, so the search begins at the one before.
std::optional<size_t> FindByNumber(const ProtobufMessage& type, uint64_t number, size_t previous) {
  const size_t count = type.fields.size();
  for (size_t i = previous; i < previous + count; ++i) {
    const size_t index = i < count ? i : i - count;
    if (type.fields[index].number == number) {
      return index;
    }
  }
  return std::nullopt;
}

// Setting a member of a oneof clears all that the oneof held, unless that is the same member.
void DropClearedMembers(const ProtobufMessage& type, std::vector<WireValue>& values) {
  constexpr size_t kCleared = SIZE_MAX;
  thread_local std::vector<std::optional<size_t>> members;
  members.assign(type.oneof_count, std::nullopt);
  for (WireValue& value : std::views::reverse(values)) {
    if (const int oneof = type.fields[value.field].oneof; oneof >= 0) {
      std::optional<size_t>& member = members[oneof];
      member = member.value_or(value.field) == value.field ? value.field : kCleared;
      value.field = *member;
    }
  }
  std::erase_if(values, [](const WireValue& value) { return value.field == kCleared; });
}

}  // namespace

WireValues WireScanner::Scan(const ProtobufMessage& type, WireValues pieces, int depth) {
  CheckProtobufDepth(depth);
  std::vector<WireValue>& values = levels_[depth];
  values.clear();
  for (const WireValue& piece : pieces) {
    ScanPiece(type, piece.bytes, values);
  }
  if (type.oneof_count > 0) {
    DropClearedMembers(type, values);
  }
  if (!std::ranges::is_sorted(values, {}, &WireValue::field)) {
    std::ranges::stable_sort(values, {}, &WireValue::field);
  }
  return values;
}

void WireScanner::ScanPiece(const ProtobufMessage& type, std::string_view bytes,
                            std::vector<WireValue>& values) {
  size_t previous = 0;
  for (WireInput input(bytes); !input.empty();) {
    const char* const start = input.at();
    const uint64_t tag = input.Tag();
    const auto written = static_cast<WireType>(tag % 8);
    WireValue value;
    input.Read(tag / 8, written, value);
    const auto index = FindByNumber(type, tag / 8, previous);
    if (index) {
      const ProtobufField& field = type.fields[*index];
      const WireType expected = WireTypeOf(field.type);
      previous = value.field = *index;
      if (written == expected) {
        Interpret(field, value);
        values.push_back(value);
        continue;
      }
      // Repeated numbers may be packed or not, whatever the schema says.
      if (written == WireType::kDelimited && field.is_repeated && !field.is_message()) {
        for (WireInput packed(value.bytes); !packed.empty();) {
          WireValue& element = values.emplace_back(*index);
          packed.Read(field.number, expected, element);
          Interpret(field, element);
        }
        continue;
      }
    }
    unknown_.push_back({&type, tag / 8, {start, input.at()}});
  }
}

}  // namespace silt::sources::messages
