#include <yaml-cpp/yaml.h>

#include <charconv>

#include "base/error.h"
#include "base/strings.h"
#include "importers/value.h"

namespace silt::importers {
namespace {

// An alias can name the node that holds it.
constexpr int kDeepestYaml = 100;

// The peers read YAML 1.1, in which yes and no are booleans.
Value FromScalar(const YAML::Node& node) {
  const std::string& text = node.Scalar();
  if (node.Tag() != "?") {
    return Value::Text(text);
  }
  if (ContainsIgnoreCase({"true", "yes", "on", "false", "no", "off"}, text)) {
    return Value::Bool(ContainsIgnoreCase({"true", "yes", "on"}, text));
  }
  if (const auto integer = ParseInteger(text)) {
    return Value::Integer(*integer);
  }
  double real = 0;
  const char* end = text.data() + text.size();
  if (text.find('.') != std::string::npos && std::from_chars(text.data(), end, real).ptr == end) {
    return Value::Float(real);
  }
  return Value::Text(text);
}

Value FromNode(const YAML::Node& node, int depth) {
  if (depth > kDeepestYaml) {
    throw YAML::ParserException(node.Mark(), "");
  }
  Value value = node.IsScalar() ? FromScalar(node) : Value::None();
  if (node.IsSequence()) {
    value = Value::List();
    for (const YAML::Node& item : node) {
      value.items->push_back(FromNode(item, depth + 1));
    }
  } else if (node.IsMap()) {
    value = Value::Map();
    for (const auto& entry : node) {
      Value member = FromNode(entry.second, depth + 1);
      member.line = entry.first.Mark().line + 1;
      if (entry.first.Scalar() != "<<") {
        value.Set(entry.first.Scalar(), member);
        continue;
      }
      for (const Value& merged : member.Several()) {
        for (const auto& [key, inherited] : merged.Members()) {
          value.Set(key, value[key].Or(inherited));
        }
      }
    }
  }
  value.line = std::max(node.Mark().line, 0) + 1;
  return value;
}

}  // namespace

Value ParseYaml(const std::string& file, const std::string& text) {
  try {
    return FromNode(YAML::Load(text), 0);
  } catch (const YAML::Exception& error) {
    throw UsageError("{}:{}: this is not valid YAML. Mend it, and import again.", file,
                     std::max(error.mark.line, 0) + 1);
  }
}

}  // namespace silt::importers
