#pragma once

#include <string>
#include <vector>

#include "importers/jinja/interpreter.h"

// Jinja's operators, filters and tests, and the methods of Python's types that templates use.
namespace silt::importers::jinja {

// What a loop over the value visits.
std::vector<Value> ItemsOf(const Interpreter& jinja, const Value& value);
// object.key or object[key]
Value Member(const Interpreter& jinja, const Value& object, const Value& key);
// Sets a key of a map, or with no key appends to a list.
void Store(const Interpreter& jinja, const Value& container, const Value& key, const Value& item);
// The method bound to the object, or Undefined.
Value Method(const Interpreter& jinja, const Value& object, const std::string& name);
// range, dict and the like, or Undefined.
Value Builtin(const Interpreter& jinja, const std::string& name);

// Any binary operator but `and`, `or` and `~`. The operands must be fixed.
Value Operate(const Interpreter& jinja, std::string_view word, const Value& a, const Value& b);
Value Filter(const Interpreter& jinja, const std::string& name, const Value& subject,
             const Arguments& arguments);
bool Test(const Interpreter& jinja, const std::string& name, const Value& subject,
          const Value& argument);

}  // namespace silt::importers::jinja
