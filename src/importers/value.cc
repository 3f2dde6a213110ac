#include "importers/value.h"

#include <algorithm>

#include "base/error.h"
#include "base/strings.h"

namespace silt::importers {
namespace {

std::string Represent(const Value& value) {
  if (!value.IsText()) {
    return value.ToString();
  }
  const std::string text = ReplaceAll(ReplaceAll(value.text, "\\", "\\\\"), "\n", "\\n");
  if (text.find('\'') != std::string::npos && text.find('"') == std::string::npos) {
    return fmt::format("\"{}\"", text);
  }
  return fmt::format("'{}'", ReplaceAll(text, "'", "\\'"));
}

}  // namespace

Value Value::List(std::vector<Value> items) {
  return {.type = Type::kList, .items = std::make_shared<std::vector<Value>>(std::move(items))};
}

Value Value::Map() {
  return {.type = Type::kMap, .keys = List().items, .items = List().items};
}

Value Value::Object(std::string text, Function call) {
  Value object = Map();
  object.type = Type::kObject;
  object.text = std::move(text);
  object.call = std::move(call);
  return object;
}

bool Value::IsTrue() const {
  if (IsList() || IsMap()) {
    return !items->empty();
  }
  return IsNumber() ? Real() != 0 : type == Type::kObject || (IsText() && !text.empty());
}

Value Value::At(const Value& key) const {
  for (size_t i = 0; keys && i < keys->size(); ++i) {
    if ((*keys)[i] == key) {
      return (*items)[i];
    }
  }
  return Undefined(key.ToString());
}

void Value::Put(const Value& key, Value value) const {
  SILT_CHECK(keys != nullptr);
  const auto found = std::ranges::find(*keys, key);
  if (found != keys->end()) {
    (*items)[found - keys->begin()] = std::move(value);
    return;
  }
  keys->push_back(key);
  items->push_back(std::move(value));
}

void Value::Set(std::string_view key, Value value) const {
  Put(Text(std::string(key)), std::move(value));
}

std::vector<std::pair<std::string, Value>> Value::Members() const {
  std::vector<std::pair<std::string, Value>> members;
  for (size_t i = 0; keys && i < keys->size(); ++i) {
    members.emplace_back((*keys)[i].ToString(), (*items)[i]);
  }
  return members;
}

std::vector<Value> Value::Several() const {
  if (IsAbsent()) {
    return {};
  }
  return IsList() ? *items : std::vector<Value>{*this};
}

std::vector<std::string> Value::Texts() const {
  std::vector<std::string> texts;
  for (const Value& item : Several()) {
    texts.push_back(item.ToString());
  }
  return texts;
}

std::string Value::ToString() const {
  std::vector<std::string> parts;
  switch (type) {
    case Type::kUndefined:
      return "";
    case Type::kNone:
      return "None";
    case Type::kBool:
      return integer != 0 ? "True" : "False";
    case Type::kInteger:
      return std::to_string(integer);
    case Type::kFloat: {
      const std::string digits = fmt::format("{}", real);
      return ParseInteger(digits) ? digits + ".0" : digits;
    }
    case Type::kList:
    case Type::kMap:
      for (size_t i = 0; i < items->size(); ++i) {
        parts.push_back((keys ? Represent((*keys)[i]) + ": " : "") + Represent((*items)[i]));
      }
      if (!text.empty()) {
        return fmt::format("({}{})", Join(parts, ", "), parts.size() == 1 ? "," : "");
      }
      return keys ? "{" + Join(parts, ", ") + "}" : "[" + Join(parts, ", ") + "]";
    default:
      return text;
  }
}

bool Value::operator==(const Value& other) const {
  if (IsNumber() && other.IsNumber()) {
    const bool is_exact = type != Type::kFloat && other.type != Type::kFloat;
    return is_exact ? integer == other.integer : Real() == other.Real();
  }
  if (type != other.type) {
    return false;
  }
  if (IsMap()) {
    return keys->size() == other.keys->size() &&
           std::ranges::all_of(*keys, [&](const Value& key) { return At(key) == other.At(key); });
  }
  return IsList() ? *items == *other.items : IsAbsent() || text == other.text;
}

}  // namespace silt::importers
