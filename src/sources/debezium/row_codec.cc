#include "sources/debezium/row_codec.h"

#include "base/base64.h"
#include "base/clock.h"
#include "base/decimal_text.h"
#include "base/strings.h"
#include "sources/records/avro_datum.h"
#include "sources/records/encodings.h"
#include "sources/records/parser.h"

namespace silt::sources::debezium {
namespace {

using records::kConnectNameKey;
using schema::DataType;
using schema::TypeId;

constexpr const char* kDecimal = "org.apache.kafka.connect.data.Decimal";
constexpr const char* kAnyDecimal = "io.debezium.data.VariableScaleDecimal";
constexpr const char* kDate = "io.debezium.time.Date";
// For what only a hint tells.
constexpr const char* kHintedDecimal = "decimal";
constexpr const char* kHintedTimestamp = "timestamp";

struct Meaning {
  TypeId type;
  const char* unit = nullptr;  // Of a timestamp, or of a time of day if the type is text.
};

const Meaning* MeaningOf(const schema::Field& field) {
  static const std::map<std::string, Meaning> kMeanings = {
      {kDate, {TypeId::kDate}},
      {"org.apache.kafka.connect.data.Date", {TypeId::kDate}},
      {"io.debezium.time.IsoDate", {TypeId::kDate}},
      {"io.debezium.time.Timestamp", {TypeId::kTimestampNtz, "millis"}},
      {"org.apache.kafka.connect.data.Timestamp", {TypeId::kTimestampNtz, "millis"}},
      {"io.debezium.time.MicroTimestamp", {TypeId::kTimestampNtz, "micros"}},
      {"io.debezium.time.NanoTimestamp", {TypeId::kTimestampNtz, "nanos"}},
      {"io.debezium.time.IsoTimestamp", {TypeId::kTimestampNtz}},
      {"io.debezium.time.ZonedTimestamp", {TypeId::kTimestamp}},
      {kHintedTimestamp, {TypeId::kTimestampNtz}},
      {"io.debezium.time.Time", {TypeId::kString, "millis"}},
      {"org.apache.kafka.connect.data.Time", {TypeId::kString, "millis"}},
      {"io.debezium.time.MicroTime", {TypeId::kString, "micros"}},
      {"io.debezium.time.NanoTime", {TypeId::kString, "nanos"}},
      {kDecimal, {TypeId::kDecimal}},
      {kHintedDecimal, {TypeId::kDecimal}},
      {kAnyDecimal, {TypeId::kDecimal}}};
  const auto found = kMeanings.find(field.metadata.value(kConnectNameKey, ""));
  return found == kMeanings.end() ? nullptr : &found->second;
}

bool IsEncoded(const schema::Field& field) {
  return MeaningOf(field) != nullptr || std::ranges::any_of(field.type.children, IsEncoded);
}

// A decimal that no DECIMAL can hold is exact text.
schema::Field Decoded(schema::Field field) {
  const Meaning* meaning = MeaningOf(field);
  if (meaning == nullptr) {
    std::ranges::transform(field.type.children, field.type.children.begin(), Decoded);
  } else if (meaning->type != field.type.id) {
    field.type = {meaning->type == TypeId::kDecimal ? TypeId::kString : meaning->type};
  }
  return field;
}

schema::Field ConnectField(const Json& json, std::string name, int depth) {
  static const std::map<std::string, TypeId> kTypes = {
      {"boolean", TypeId::kBoolean}, {"int8", TypeId::kByte},     {"int16", TypeId::kShort},
      {"int32", TypeId::kInteger},   {"int64", TypeId::kLong},    {"float", TypeId::kFloat},
      {"float32", TypeId::kFloat},   {"double", TypeId::kDouble}, {"float64", TypeId::kDouble},
      {"string", TypeId::kString},   {"bytes", TypeId::kBinary},  {"struct", TypeId::kStruct},
      {"array", TypeId::kArray},     {"map", TypeId::kMap}};
  if (depth > records::kMostNesting) {
    throw records::BadRecord("its schema is nested deeper than {} levels", records::kMostNesting);
  }
  const auto known = kTypes.find(json.value("type", ""));
  schema::Field field{std::move(name), {known == kTypes.end() ? TypeId::kVoid : known->second}};
  field.metadata[kConnectNameKey] = Member<std::string>(json, "name").value_or("");
  auto& children = field.type.children;
  if (field.type.id == TypeId::kStruct) {
    for (const Json& child : json.value("fields", Json::array())) {
      children.push_back(ConnectField(child, child.at("field"), depth + 1));
    }
  } else if (field.type.id == TypeId::kArray) {
    children = {ConnectField(json.at("items"), "element", depth + 1)};
  } else if (field.type.id == TypeId::kMap) {
    children = {{"key", {TypeId::kString}}, ConnectField(json.at("values"), "value", depth + 1)};
  } else if (field.metadata[kConnectNameKey] == kDecimal) {
    const auto parameter = [&](const char* key) {
      const Json value = json.value("parameters", Json::object()).value(key, Json());
      return ParseInteger(value.is_string() ? value.get<std::string>() : ToText(value));
    };
    const int64_t scale =
        std::clamp<int64_t>(parameter("scale").value_or(0), -INT16_MAX, INT16_MAX);
    const int64_t precision = parameter("connect.decimal.precision").value_or(38);
    field.metadata["scale"] = scale;
    if (scale >= 0 && scale <= precision && precision >= 1 && precision <= 38) {
      field.type = DataType::Decimal(precision, scale);
    }
  }
  return field;
}

// MySQL's may be negative, or more than a day.
std::string TimeOfDay(std::string_view unit, int64_t count) {
  const int digits = unit == "millis" ? 3 : (unit == "micros" ? 6 : 9);
  const uint64_t per_second = digits == 3 ? 1000 : (digits == 6 ? 1'000'000 : 1'000'000'000);
  const uint64_t size = count < 0 ? -static_cast<uint64_t>(count) : count;
  const uint64_t seconds = size / per_second;
  std::string fraction = fmt::format(".{:0{}}", size % per_second, digits);
  fraction.erase(fraction.find_last_not_of('0') + 1);
  return fmt::format("\"{}{:02}:{:02}:{:02}{}\"", count < 0 ? "-" : "", seconds / 3600,
                     seconds / 60 % 60, seconds % 60, fraction == "." ? "" : fraction);
}

}  // namespace

schema::Schema ReadConnectSchema(std::string_view json) {
  try {
    return ConnectField(Json::parse(json), "", 0).type.children;
  } catch (const Json::exception& error) {
    throw records::BadRecord("its schema is malformed ({})", error.what());
  }
}

RowCodec::RowCodec(const schema::Schema& event, const std::vector<records::Hint>& hints,
                   const Settings& settings)
    : settings_(settings) {
  const schema::Field* row = schema::FindField(event, "after");
  row = row != nullptr ? row : schema::FindField(event, "before");
  for (const schema::Field& field : row != nullptr ? row->type.children : schema::Schema()) {
    columns_.push_back(Decoded(field));
    if (IsEncoded(field)) {
      encoded_.push_back(field);
    }
  }
  for (const auto& [path, type] : hints) {
    const char* name = type.id == TypeId::kDecimal ? kHintedDecimal : kAnyDecimal;
    name = type.id == TypeId::kDate ? kDate : (type.IsTimestamp() ? kHintedTimestamp : name);
    const bool may_be_encoded = settings.producer == Producer::kDebezium ||
                                (settings.producer == Producer::kGoldenGate &&
                                 (type.IsTimestamp() || type.id == TypeId::kDate));
    if (may_be_encoded && path.size() == 1 && schema::FindField(columns_, path[0]) == nullptr &&
        !type.IsNested()) {
      encoded_.push_back({path[0], type, true, {{kConnectNameKey, name}}});
    }
  }
}

void RowCodec::Append(std::string_view column, std::string_view value, std::string& json) const {
  const schema::Field* field = schema::FindField(encoded_, column);
  // Parsing would take digits from a long number, which is in its plain form already.
  const bool is_plain =
      field == nullptr || ((IsDigit(value[0]) || value[0] == '-') && !ParseInteger(value));
  const Json parsed = is_plain ? Json() : Json::parse(value, nullptr, false);
  json += parsed.is_null() || parsed.is_discarded() ? value : Decode(*field, parsed);
}

// A value that is not in the expected form stays as it is, to be converted or rescued.
std::string RowCodec::Decode(const schema::Field& field, const Json& value) const {
  const Meaning* meaning = MeaningOf(field);
  if (meaning == nullptr && value.is_array() && field.type.id == TypeId::kArray) {
    std::vector<std::string> elements;
    for (const Json& element : value) {
      elements.push_back(Decode(field.type.children[0], element));
    }
    return "[" + Join(elements, ",") + "]";
  }
  if (meaning == nullptr && value.is_object() && field.type.id == TypeId::kStruct) {
    std::vector<std::string> members;
    for (const auto& [name, member] : value.items()) {
      const schema::Field* child = schema::FindField(field.type.children, name);
      members.push_back(ToText(name) + ":" + Decode(child ? *child : schema::Field(), member));
    }
    return "{" + Join(members, ",") + "}";
  }
  if (meaning == nullptr) {
    return ToText(value);
  }
  if (settings_.producer == Producer::kGoldenGate) {
    // It writes a colon between the date and the time.
    constexpr size_t kAfterDate = std::string_view("\"2024-01-15").size();
    std::string text = ToText(value);
    if (text.size() > kAfterDate && text[kAfterDate] == ':') {
      text[kAfterDate] = ' ';
    }
    return text;
  }
  if (meaning->type == TypeId::kDecimal) {
    return DecodeDecimal(field, value);
  }
  if (!value.is_number_integer()) {
    return meaning->type == TypeId::kDate ? ReplaceAll(ToText(value), "Z\"", "\"") : ToText(value);
  }
  if (meaning->type == TypeId::kString) {
    return TimeOfDay(meaning->unit, value);
  }
  if (meaning->type == TypeId::kDate) {
    return records::TimeText("date", value);
  }
  return records::TimeText(
      "local-timestamp-" + (meaning->unit != nullptr ? meaning->unit : UnitOf(field, value)),
      value);
}

std::string RowCodec::DecodeDecimal(const schema::Field& field, const Json& value) const {
  const std::string name = field.metadata[kConnectNameKey];
  const bool has_own_scale = value.is_object() && value.size() == 2 &&
                             value.value("scale", Json()).is_number_integer() &&
                             std::abs(value["scale"].get<double>()) <= INT16_MAX &&
                             value.value("value", Json()).is_string();
  if (!has_own_scale && (!value.is_string() || name == kAnyDecimal)) {
    return ToText(value);
  }
  const std::string text = has_own_scale ? value["value"] : value;
  const auto bytes = text.size() % 4 == 0 ? DecodeBase64(text) : std::nullopt;
  if (!has_own_scale && name == kHintedDecimal && bytes && ParseInteger(text) &&
      !settings_.has_text_decimals) {
    throw Error(
        "{} in the column {} is ambiguous: it is both a number and Base64. Set decimal_handling to "
        "precise or string, as the connector's decimal.handling.mode is",
        text, field.name);
  }
  if (!bytes || bytes->empty() ||
      (!has_own_scale && name == kHintedDecimal && settings_.has_text_decimals == true)) {
    return ToText(value);
  }
  const int scale =
      has_own_scale ? value["scale"].get<int>() : field.metadata.value("scale", field.type.scale);
  return '"' + DecimalText(*bytes, scale) + '"';
}

// Milliseconds reach the year 2286 at the first bound, and microseconds 1979 at the second.
std::string RowCodec::UnitOf(const schema::Field& field, int64_t count) const {
  const double size = std::abs(static_cast<double>(count));
  if (settings_.timestamp_unit) {
    return *settings_.timestamp_unit;
  }
  if (size >= 1e13 && size < 3e14) {
    throw Error(
        "{} in the column {} is ambiguous: it may count milliseconds or microseconds. Set "
        "timestamp_unit, or have the connector send its schemas",
        count, field.name);
  }
  return size < 1e13 ? "millis" : (size < 3e17 ? "micros" : "nanos");
}

}  // namespace silt::sources::debezium
