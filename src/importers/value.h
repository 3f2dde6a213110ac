#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace silt::importers {

struct Arguments;

// A value of YAML or Jinja. As in Python, copies of a list or map share their contents.
struct Value {
  enum class Type : uint8_t {
    kUndefined,
    kNone,
    kBool,
    kInteger,
    kFloat,
    kText,
    kList,
    kMap,
    kObject,  // A map that prints as `text`, and whose missing members are errors.
  };
  using Function = std::function<Value(const Arguments&)>;

  Type type = Type::kUndefined;
  int64_t integer = 0;  // Also for kBool.
  double real = 0;
  // For kUndefined, the name that was not found. For kList, not empty if it prints as a tuple.
  std::string text;
  std::shared_ptr<std::vector<Value>> keys;
  std::shared_ptr<std::vector<Value>> items;
  Function call;
  // The silt variable that can stand for this value in SQL.
  std::string variable;
  // Whether `text` is a reference to the environment, so that only a run knows the value.
  bool is_unknown = false;
  // In its YAML file. A member of a map has the line of its key.
  int line = 1;

  static Value Undefined(std::string name) { return {.text = std::move(name)}; }
  static Value None() { return {.type = Type::kNone}; }
  static Value Bool(bool flag) { return {.type = Type::kBool, .integer = flag ? 1 : 0}; }
  static Value Integer(int64_t number) { return {.type = Type::kInteger, .integer = number}; }
  static Value Float(double number) { return {.type = Type::kFloat, .real = number}; }
  static Value Text(std::string text) { return {.type = Type::kText, .text = std::move(text)}; }
  static Value List(std::vector<Value> items = {});
  static Value Map();
  static Value Object(std::string text, Function call = nullptr);

  bool IsAbsent() const { return type <= Type::kNone; }
  bool IsNumber() const { return type >= Type::kBool && type <= Type::kFloat; }
  bool IsText() const { return type == Type::kText; }
  bool IsScalar() const { return IsNumber() || IsText(); }
  bool IsList() const { return type == Type::kList; }
  bool IsMap() const { return type == Type::kMap; }
  bool IsTrue() const;
  double Real() const { return type == Type::kFloat ? real : static_cast<double>(integer); }

  // Undefined unless this is a map or object with that key.
  Value At(const Value& key) const;
  Value operator[](std::string_view key) const { return At(Text(std::string(key))); }
  void Put(const Value& key, Value value) const;
  void Set(std::string_view key, Value value) const;
  // This value, or `fallback` if it is absent.
  Value Or(const Value& fallback) const { return IsAbsent() ? fallback : *this; }
  // The members of a map, and nothing for other values.
  std::vector<std::pair<std::string, Value>> Members() const;
  // The items of a list, nothing if absent, or else the value alone.
  std::vector<Value> Several() const;
  std::vector<std::string> Texts() const;

  // As Python prints it.
  std::string ToString() const;
  bool operator==(const Value& other) const;
};

struct Arguments {
  std::vector<Value> positional;
  Value named = Value::Map();

  // Undefined if it is not given.
  Value Get(size_t position, std::string_view name = "") const {
    return position < positional.size() ? positional[position] : named[name];
  }
};

// Throws a UsageError, which quotes nothing of the text, if it is not valid YAML.
Value ParseYaml(const std::string& file, const std::string& text);

}  // namespace silt::importers
