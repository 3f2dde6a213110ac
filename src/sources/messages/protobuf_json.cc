#include "sources/messages/protobuf_json.h"

#include <bit>
#include <map>

#include "base/base64.h"
#include "base/clock.h"
#include "base/decimal_text.h"
#include "sources/records/json_writing.h"

namespace silt::sources::messages {
namespace {

constexpr int64_t kNanosInSecond = 1'000'000'000;

// A well-known type that stands for one value, as JSON. Gives nothing for any other type, and for
// fields that make no valid value.
std::optional<std::string> WellKnownText(ProtobufMessage::Meaning meaning, WireValues values) {
  using enum ProtobufMessage::Meaning;
  constexpr int64_t kMostDecimalDigits = 1000;
  const WireValue head = LastOf(TakeField(values, 0));
  const int64_t first = head.integer();
  const int64_t second = LastOf(TakeField(values, 1)).integer();
  const int64_t third = LastOf(TakeField(values, 2)).integer();
  if (meaning == kEmpty) {
    return "true";
  }
  if (const auto micros = meaning == kTimestamp ? TimestampMicros(first, second) : std::nullopt) {
    return fmt::format("\"{}{}Z\"", FormatIsoTime(*micros),
                       second % 1000 == 0 ? "" : fmt::format("{:03}", second % 1000));
  }
  if (meaning == kDuration && first != INT64_MIN && std::abs(second) < kNanosInSecond &&
      (first == 0 || second == 0 || (first < 0) == (second < 0))) {
    return fmt::format("{}{}.{:09}", first < 0 || second < 0 ? "-" : "", std::abs(first),
                       std::abs(second));
  }
  if (meaning == kDate && first >= 1 && first <= 9999 && second >= 1 && second <= 12 &&
      third >= 1 && third <= 31) {
    return fmt::format("\"{:04}-{:02}-{:02}\"", first, second, third);
  }
  if (meaning == kDecimal && std::abs(third) <= kMostDecimalDigits &&
      std::ssize(head.bytes) <= kMostDecimalDigits) {
    return DecimalText(head.bytes, static_cast<int>(third));
  }
  return std::nullopt;
}

}  // namespace

std::optional<int64_t> TimestampMicros(int64_t seconds, int64_t nanos) {
  // The years 1 to 9999.
  constexpr int64_t kFirstSecond = -62'135'596'800;
  constexpr int64_t kLastSecond = 253'402'300'799;
  if (seconds < kFirstSecond || seconds > kLastSecond || nanos < 0 || nanos >= kNanosInSecond) {
    return std::nullopt;
  }
  return (seconds * kMicrosPerSecond) + (nanos / 1000);
}

void ProtobufJsonWriter::AppendObject(const ProtobufMessage& type, WireValues values, int depth) {
  json_ += '{';
  for (size_t i = 0; i < type.fields.size(); ++i) {
    json_ += i > 0 ? "," : "";
    AppendMember(type.fields[i], TakeField(values, i), depth);
  }
  json_ += '}';
}

void ProtobufJsonWriter::AppendMember(const ProtobufField& field, WireValues values, int depth) {
  records::AppendJsonString(field.name, json_);
  json_ += ':';
  AppendField(field, values, depth);
}

void ProtobufJsonWriter::AppendField(const ProtobufField& field, WireValues values, int depth) {
  if (!field.is_repeated && field.has_presence && values.empty()) {
    json_ += "null";
  } else if (!field.is_repeated) {
    AppendSingular(field, values, depth);
  } else if (field.is_message() &&
             types_.messages[field.target].meaning == ProtobufMessage::Meaning::kMapEntry) {
    AppendMap(field, values, depth);
  } else {
    json_ += '[';
    for (size_t i = 0; i < values.size(); ++i) {
      json_ += i > 0 ? "," : "";
      AppendSingular(field, values.subspan(i, 1), depth);
    }
    json_ += ']';
  }
}

void ProtobufJsonWriter::AppendSingular(const ProtobufField& field, WireValues values, int depth) {
  if (json_.size() > records::kMostRecordBytes) {
    throw records::BadRecord("it is past the limit of 16 MiB for a record as JSON");
  }
  if (field.is_message()) {
    AppendMessage(types_.messages[field.target], values, depth + 1);
  } else {
    AppendScalar(field, LastOf(values));
  }
}

void ProtobufJsonWriter::AppendScalar(const ProtobufField& field, const WireValue& value) {
  using enum ProtobufField::Type;
  switch (field.type) {
    case kDouble:
      json_ += records::JsonReal(std::bit_cast<double>(value.bits));
      break;
    case kFloat:
      json_ += records::JsonReal(std::bit_cast<float>(static_cast<uint32_t>(value.bits)));
      break;
    case kBool:
      json_ += value.bits != 0 ? "true" : "false";
      break;
    case kString:
      records::AppendJsonString(value.bytes, json_);
      break;
    case kBytes:
      records::AppendJsonString(EncodeBase64(value.bytes), json_);
      break;
    case kEnum: {
      const auto& names = types_.enums[field.target];
      const auto name = names.find(static_cast<int32_t>(value.bits));
      records::AppendJsonString(
          name != names.end() ? name->second : std::to_string(value.integer()), json_);
      break;
    }
    case kUint64:
    case kFixed64:
      json_ += std::to_string(value.bits);
      break;
    default:
      json_ += std::to_string(value.integer());
  }
}

// Of entries with the same key, the last counts. They are written in the order of their keys, since
// a serializer may put the same map in any order.
void ProtobufJsonWriter::AppendMap(const ProtobufField& field, WireValues entries, int depth) {
  const ProtobufMessage& type = types_.messages[field.target];
  std::map<std::string, std::string> members;
  size_t total_bytes = 0;
  for (size_t i = 0; i < entries.size(); ++i) {
    WireValues values = scanner_.Scan(type, entries.subspan(i, 1), depth + 1);
    const size_t start = json_.size();
    AppendScalar(type.fields[0], LastOf(TakeField(values, 0)));
    std::string key = json_.substr(start);
    json_.resize(start);
    AppendSingular(type.fields[1], values, depth + 1);
    total_bytes += json_.size() - start;
    if (total_bytes > records::kMostRecordBytes) {
      throw records::BadRecord("it is past the limit of 16 MiB for a record as JSON");
    }
    members[key.starts_with('"') ? key : '"' + key + '"'] = json_.substr(start);
    json_.resize(start);
  }
  json_ += '{';
  const char* separator = "";
  for (const auto& [key, value] : members) {
    json_.append(std::exchange(separator, ",")).append(key).append(":").append(value);
  }
  json_ += '}';
}

void ProtobufJsonWriter::AppendMessage(const ProtobufMessage& type, WireValues pieces, int depth) {
  using enum ProtobufMessage::Meaning;
  const WireValues values = scanner_.Scan(type, pieces, depth);
  if (type.meaning == kWrapper) {
    AppendScalar(type.fields[0], LastOf(values));
  } else if (type.meaning == kStruct || type.meaning == kListValue || type.meaning == kValue) {
    AppendDynamic(type, values, depth);
  } else if (const auto text = WellKnownText(type.meaning, values)) {
    json_ += *text;
  } else {
    // A well-known type that is not valid does not fit its column this way, and is rescued.
    AppendObject(type, values, depth);
  }
}

// The outermost becomes a string that holds the JSON which it stands for.
void ProtobufJsonWriter::AppendDynamic(const ProtobufMessage& type, WireValues values, int depth) {
  const bool is_outermost = !std::exchange(is_in_dynamic_, true);
  const size_t start = json_.size();
  if (type.meaning != ProtobufMessage::Meaning::kValue) {
    AppendField(type.fields[0], values, depth);
  } else if (values.empty() || values[0].field == 0) {
    json_ += "null";
  } else {
    AppendSingular(type.fields[values[0].field], values, depth);
  }
  if (is_outermost) {
    is_in_dynamic_ = false;
    const std::string text = json_.substr(start);
    json_.resize(start);
    records::AppendJsonString(text, json_);
  }
}

}  // namespace silt::sources::messages
