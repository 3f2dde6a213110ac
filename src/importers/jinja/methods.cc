#include <algorithm>

#include "base/strings.h"
#include "importers/jinja/library.h"

namespace silt::importers::jinja {
namespace {

constexpr size_t kLongestRange = 100'000;

using MethodBody = Value (*)(const Interpreter&, const Value& self, const Arguments&);

bool Holds(const Value& value, const Value& container) {
  const auto holds = [&](const Value& item) { return Holds(item, container); };
  return value.items &&
         (value.items == container.items || std::ranges::any_of(*value.items, holds));
}

Value Strip(const Value& self, const Arguments& arguments, bool left, bool right) {
  const std::string blanks = arguments.Get(0).Or(Value::Text(" \t\r\n")).text;
  std::string text = self.text;
  text.erase(right ? text.find_last_not_of(blanks) + 1 : text.size());
  text.erase(0, left ? text.find_first_not_of(blanks) : 0);
  return Value::Text(text);
}

Value SplitText(const Interpreter& /*jinja*/, const Value& self, const Arguments& arguments) {
  const std::string separator = arguments.Get(0, "sep").Or(Value::Text("")).text;
  int64_t cuts = arguments.Get(1, "maxsplit").Or(Value::Integer(-1)).integer;
  const Value pieces = Value::List();
  std::string_view rest = separator.empty() ? Trim(self.text) : self.text;
  for (; cuts != 0; --cuts) {
    const size_t at = separator.empty() ? rest.find_first_of(" \t\r\n") : rest.find(separator);
    if (at == std::string_view::npos) {
      break;
    }
    pieces.items->push_back(Value::Text(std::string(rest.substr(0, at))));
    rest = separator.empty() ? Trim(rest.substr(at)) : rest.substr(at + separator.size());
  }
  if (!separator.empty() || !rest.empty()) {
    pieces.items->push_back(Value::Text(std::string(rest)));
  }
  return pieces;
}

// 'a {} {name}'.format(...)
Value FormatText(const Interpreter& jinja, const Value& self, const Arguments& arguments) {
  const std::string& format = self.text;
  std::string text;
  size_t next = 0;
  for (size_t at = 0; at < format.size(); ++at) {
    const bool is_doubled = format.substr(at, 2) == "{{" || format.substr(at, 2) == "}}";
    const size_t end = format.find('}', at);
    if (is_doubled || format[at] != '{' || end == std::string::npos) {
      text += format[at];
      at += is_doubled ? 1 : 0;
      continue;
    }
    const std::string key = format.substr(at + 1, end - at - 1);
    const size_t position = key.empty() ? next++ : ParseInteger(key).value_or(-1);
    text += jinja.Show(arguments.Get(position, key.empty() ? "{}" : key));
    at = end;
  }
  return Value::Text(text);
}

Value HasAffix(const Value& self, const Arguments& arguments, bool at_start) {
  return Value::Bool(std::ranges::any_of(arguments.Get(0).Texts(), [&](const std::string& affix) {
    return at_start ? self.text.starts_with(affix) : self.text.ends_with(affix);
  }));
}

const std::map<std::string, MethodBody>& TextMethods() {
  using Jinja = const Interpreter&;
  using Self = const Value&;
  using Given = const Arguments&;
  static const std::map<std::string, MethodBody> kMethods = {
      {"strip", [](Jinja, Self self, Given given) { return Strip(self, given, true, true); }},
      {"lstrip", [](Jinja, Self self, Given given) { return Strip(self, given, true, false); }},
      {"rstrip", [](Jinja, Self self, Given given) { return Strip(self, given, false, true); }},
      {"startswith", [](Jinja, Self self, Given given) { return HasAffix(self, given, true); }},
      {"endswith", [](Jinja, Self self, Given given) { return HasAffix(self, given, false); }},
      {"split", SplitText},
      {"format", FormatText},
      {"join", [](Jinja jinja, Self self,
                  Given given) { return Filter(jinja, "join", given.Get(0), {{self}}); }},
  };
  return kMethods;
}

Value ListMethod(const Interpreter& jinja, const std::string& name, const Value& self,
                 const Arguments& arguments) {
  std::vector<Value>& items = *self.items;
  const Value first = arguments.Get(0);
  if (name == "append" || name == "extend") {
    for (const Value& item : name == "append" ? std::vector{first} : ItemsOf(jinja, first)) {
      Store(jinja, self, Value(), item);
    }
    return Value::None();
  }
  const int64_t given = first.Or(Value::Integer(-1)).integer;
  const int64_t index = name == "pop" ? given + (given < 0 ? std::ssize(items) : 0)
                                      : std::ranges::find(items, first) - items.begin();
  if (index < 0 || index >= std::ssize(items)) {
    jinja.Fail(fmt::format("{}() finds no such item in the list", name));
  }
  const Value item = items[index];
  if (name == "index") {
    return Value::Integer(index);
  }
  items.erase(items.begin() + index);
  return name == "pop" ? item : Value::None();
}

Value MapMethod(const Interpreter& jinja, const std::string& name, const Value& self,
                const Arguments& arguments) {
  if (name == "get") {
    const Value found = self.At(jinja.Fix(arguments.Get(0)));
    return found.type == Value::Type::kUndefined ? arguments.Get(1).Or(Value::None()) : found;
  }
  if (name == "update") {
    for (const Value& from : {arguments.Get(0), arguments.named}) {
      for (const Value& key : ItemsOf(jinja, from)) {
        Store(jinja, self, key, from.At(key));
      }
    }
    return Value::None();
  }
  if (name == "items") {
    const Value pairs = Value::List();
    for (const Value& key : *self.keys) {
      pairs.items->push_back(Value::List({key, self.At(key)}));
    }
    return pairs;
  }
  return Value::List(name == "keys" ? *self.keys : *self.items);
}

Value Range(const Interpreter& jinja, const Arguments& arguments) {
  const auto number = [&](size_t position, int64_t fallback) {
    return jinja.Fix(arguments.Get(position)).Or(Value::Integer(fallback)).integer;
  };
  const bool has_start = arguments.positional.size() > 1;
  const int64_t stop = number(has_start ? 1 : 0, 0);
  const int64_t step = number(2, 1);
  const Value range = Value::List();
  for (int64_t i = has_start ? number(0, 0) : 0; step > 0 ? i < stop : i > stop; i += step) {
    range.items->push_back(Value::Integer(i));
    if (range.items->size() > kLongestRange) {
      jinja.Fail("this range is too long");
    }
  }
  return range;
}

Value Zip(const Interpreter& jinja, const Arguments& arguments) {
  std::vector<Value> rows;
  for (size_t column = 0; column < arguments.positional.size(); ++column) {
    const std::vector<Value> items = ItemsOf(jinja, arguments.positional[column]);
    rows.resize(column == 0 ? items.size() : std::min(rows.size(), items.size()));
    for (size_t i = 0; i < rows.size(); ++i) {
      rows[i] = rows[i].Or(Value::List());
      rows[i].items->push_back(items[i]);
    }
  }
  return Value::List(rows);
}

}  // namespace

std::vector<Value> ItemsOf(const Interpreter& jinja, const Value& value) {
  if (value.IsList() || value.IsMap()) {
    return value.IsList() ? *value.items : *value.keys;
  }
  if (!value.IsText() && value.type != Value::Type::kUndefined) {
    jinja.Fail(fmt::format("{} is no list", Excerpt(value.ToString())));
  }
  std::vector<Value> characters;
  const std::string text = jinja.Fix(value).ToString();
  for (std::string_view rest = text; !rest.empty();) {
    const size_t length = std::max<size_t>(Utf8Prefix(rest, 1).size(), 1);
    characters.push_back(Value::Text(std::string(rest.substr(0, length))));
    rest.remove_prefix(length);
  }
  return characters;
}

Value Member(const Interpreter& jinja, const Value& object, const Value& key) {
  if (object.type == Value::Type::kUndefined) {
    jinja.Fail(
        fmt::format("{0} is not defined, so there is no {0}.{1}", object.text, key.ToString()),
        "If it is a package, run dbt deps and import again, or else write it as plain SQL");
  }
  if (object.type == Value::Type::kObject && std::ranges::count(*object.keys, key) == 0) {
    jinja.Fail(fmt::format("{}.{} has no counterpart in silt", object.text, key.ToString()));
  }
  if (key.IsNumber() && (object.IsList() || object.IsText())) {
    const std::vector<Value> items = ItemsOf(jinja, object);
    const int64_t index = key.integer + (key.integer < 0 ? std::ssize(items) : 0);
    return index >= 0 && index < std::ssize(items) ? items[index] : Value::Undefined("that item");
  }
  return object.At(key);
}

void Store(const Interpreter& jinja, const Value& container, const Value& key, const Value& item) {
  if (Holds(item, container) || !(key.IsAbsent() ? container.IsList() : container.IsMap())) {
    jinja.Fail("this value cannot be stored there");
  }
  if (key.IsAbsent()) {
    container.items->push_back(item);
  } else {
    container.Put(key, item);
  }
}

Value Method(const Interpreter& jinja, const Value& object, const std::string& name) {
  const auto is_any = [&](const std::vector<std::string>& names) {
    return std::ranges::count(names, name) > 0;
  };
  Value::Function call;
  if (object.IsText() && TextMethods().contains(name)) {
    call = [&jinja, object, name](const Arguments& given) {
      const Value fixed =
          name == "format" || name == "join" ? Value() : Value::List(given.positional);
      return TextMethods().at(name)(
          jinja, jinja.Fix(object),
          fixed.IsAbsent() ? given : Arguments{*jinja.Fix(fixed).items, given.named});
    };
  } else if (object.IsText() && is_any({"lower", "upper", "title", "capitalize", "replace"})) {
    call = std::bind_front(Filter, std::cref(jinja), name, object);
  } else if (object.IsList() && is_any({"append", "extend", "pop", "remove", "index"})) {
    call = std::bind_front(ListMethod, std::cref(jinja), name, object);
  } else if (object.IsMap() && is_any({"get", "update", "items", "keys", "values"})) {
    call = std::bind_front(MapMethod, std::cref(jinja), name, object);
  }
  return call ? Value::Object(name, call) : Value();
}

Value Builtin(const Interpreter& jinja, const std::string& name) {
  if (name == "range" || name == "zip") {
    return Value::Object(name, std::bind_front(name == "zip" ? Zip : Range, std::cref(jinja)));
  }
  if (name == "dict" || name == "namespace") {
    return Value::Object(name, [&jinja](const Arguments& arguments) {
      const Value map = Value::Map();
      MapMethod(jinja, "update", map, arguments);
      return map;
    });
  }
  return Value::Undefined(name);
}

}  // namespace silt::importers::jinja
