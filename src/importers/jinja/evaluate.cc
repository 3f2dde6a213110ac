#include <algorithm>
#include <cmath>

#include "base/strings.h"
#include "importers/jinja/library.h"

namespace silt::importers::jinja {
namespace {

constexpr int64_t kMostRepeats = 100'000;
// Doubles count exactly up to here.
constexpr double kLargestExact = 9e15;

Value Slice(const Interpreter& jinja, const Value& object, const Arguments& bounds) {
  const std::vector<Value> items = ItemsOf(jinja, object);
  const auto size = static_cast<int64_t>(items.size());
  const int64_t step = bounds.Get(2).IsTrue() ? bounds.Get(2).integer : 1;
  const int64_t least = step > 0 ? 0 : -1;
  const auto bound = [&](size_t which, bool is_low) {
    const Value given = jinja.Fix(bounds.Get(which));
    if (given.IsAbsent()) {
      return is_low ? least : size + least;
    }
    return std::clamp(given.integer + (given.integer < 0 ? size : 0), least, size + least);
  };
  const Value slice = Value::List();
  const int64_t stop = bound(1, step < 0);
  for (int64_t i = bound(0, step > 0); step > 0 ? i < stop : i > stop; i += step) {
    slice.items->push_back(items[i]);
  }
  return object.IsText() ? Value::Text(Join(slice.Texts(), "")) : slice;
}

Value Arithmetic(const Interpreter& jinja, std::string_view word, const Value& a, const Value& b) {
  const double x = a.Real();
  const double y = b.Real();
  const std::map<std::string_view, double> results = {{"+", x + y},
                                                      {"-", x - y},
                                                      {"*", x * y},
                                                      {"/", x / y},
                                                      {"//", std::floor(x / y)},
                                                      {"%", x - (std::floor(x / y) * y)},
                                                      {"**", std::pow(x, y)}};
  const double result = results.at(word);
  const bool is_float = a.type == Value::Type::kFloat || b.type == Value::Type::kFloat ||
                        word == "/" || result != std::floor(result);
  if (!std::isfinite(result) ||
      (!is_float && std::max({std::abs(x), std::abs(y), std::abs(result)}) > kLargestExact)) {
    jinja.Fail(fmt::format("{} {} {} cannot be worked out", a.ToString(), word, b.ToString()));
  }
  return is_float ? Value::Float(result) : Value::Integer(static_cast<int64_t>(result));
}

Value Concatenate(const Value& a, const Value& b) {
  if (a.IsText()) {
    return Value::Text(a.text + b.text);
  }
  const Value list = Value::List(*a.items);
  list.items->insert(list.items->end(), b.items->begin(), b.items->end());
  return list;
}

// 'a %s' % b
Value Interpolate(const Interpreter& jinja, std::string_view format, const Value& values) {
  const std::vector<std::string> items = values.Texts();
  std::string text;
  size_t next = 0;
  for (size_t at = 0; at < format.size(); ++at) {
    const std::string_view field = format.substr(at, 2);
    at += field[0] == '%' ? 1 : 0;
    if (field[0] != '%' || field == "%%") {
      text += field[0];
    } else if (next < items.size() && (field == "%s" || field == "%d")) {
      text += items[next++];
    } else {
      jinja.Fail(fmt::format("the format {} is beyond silt's Jinja", Excerpt(format)));
    }
  }
  return Value::Text(text);
}

}  // namespace

Value Operate(const Interpreter& jinja, std::string_view word, const Value& a, const Value& b) {
  const bool are_numbers = a.IsNumber() && b.IsNumber();
  const bool are_texts = a.IsText() && b.IsText();
  const bool is_sequence = a.IsText() || a.IsList();
  if (word == "==" || word == "!=") {
    return Value::Bool((a == b) == (word == "=="));
  }
  if (word == "in") {
    return Value::Bool(are_texts ? b.text.find(a.text) != std::string::npos
                                 : std::ranges::count(ItemsOf(jinja, b), a) > 0);
  }
  if ((word[0] == '<' || word[0] == '>') && (are_numbers || are_texts)) {
    const bool is_less = are_texts ? a.text < b.text : a.Real() < b.Real();
    return Value::Bool(a == b ? word.ends_with('=') : is_less == (word[0] == '<'));
  }
  if (are_numbers) {
    return Arithmetic(jinja, word, a, b);
  }
  if (word == "+" && is_sequence && a.type == b.type) {
    return Concatenate(a, b);
  }
  if (word == "*" && is_sequence && b.IsNumber() && b.integer < kMostRepeats) {
    Value repeated = a.IsText() ? Value::Text("") : Value::List();
    for (int64_t i = 0; i < b.integer; ++i) {
      repeated = Concatenate(repeated, a);
    }
    return repeated;
  }
  if (word == "%" && a.IsText()) {
    return Interpolate(jinja, a.text, b);
  }
  jinja.Fail(fmt::format("{} cannot be applied to '{}' and '{}'", word, Excerpt(a.ToString()),
                         Excerpt(b.ToString())));
}

Value Interpreter::Lookup(const std::string& name, const Scope* scope) {
  for (; scope != nullptr; scope = scope->parent) {
    if (const auto found = scope->names.find(name); found != scope->names.end()) {
      return found->second;
    }
  }
  const Value global = globals_(name);
  return global.type == Value::Type::kUndefined ? Builtin(*this, name) : global;
}

Arguments Interpreter::ArgumentsOf(const Node& node, Scope& scope) {
  Arguments arguments;
  for (size_t i = 1; i < node.children.size(); ++i) {
    const Node& child = node.children[i];
    if (child.kind != Node::Kind::kNamed) {
      arguments.positional.push_back(Evaluate(child, scope));
      continue;
    }
    Value value = Evaluate(child.children[0], scope);
    value.line = child.line;
    if (child.text == "*") {
      std::ranges::copy(ItemsOf(*this, value), std::back_inserter(arguments.positional));
    } else if (child.text == "**") {
      for (const auto& [name, member] : value.Members()) {
        arguments.named.Set(name, member);
      }
    } else {
      arguments.named.Set(child.text, value);
    }
  }
  Enter(node);
  return arguments;
}

Value Interpreter::EvaluateBinary(const Node& node, Scope& scope) {
  Value left = Evaluate(node.children[0], scope);
  if (node.text == "and" || node.text == "or") {
    return Fix(left).IsTrue() == (node.text == "or") ? left : Evaluate(node.children[1], scope);
  }
  const Value right = Evaluate(node.children[1], scope);
  if (node.text == "~" || (node.text == "+" && left.IsText() && right.IsText())) {
    return Value::Text(Show(left) + Show(right));
  }
  return Operate(*this, node.text, Fix(left), Fix(right));
}

Value Interpreter::Evaluate(const Node& node, Scope& scope) {
  using Kind = Node::Kind;
  const auto child = [&](size_t index) { return Evaluate(node.children[index], scope); };
  if (node.kind == Kind::kLiteral) {
    return node.value;
  }
  Enter(node);
  switch (node.kind) {
    case Kind::kName:
      return Lookup(node.text, &scope);
    case Kind::kList: {
      Value list = Value::List();
      list.text = node.text;
      for (size_t i = 0; i < node.children.size(); ++i) {
        list.items->push_back(child(i));
      }
      return list;
    }
    case Kind::kMap: {
      const Value map = Value::Map();
      for (size_t i = 0; i < node.children.size(); i += 2) {
        map.Put(Fix(child(i)), child(i + 1));
      }
      return map;
    }
    case Kind::kAttribute: {
      const Value object = child(0);
      return Method(*this, object, node.text).Or(Member(*this, object, Value::Text(node.text)));
    }
    case Kind::kIndex:
      return Member(*this, child(0), Fix(child(1)));
    case Kind::kSlice:
      return Slice(*this, child(0), ArgumentsOf(node, scope));
    case Kind::kCall: {
      const Value function = child(0);
      return Call(function, ArgumentsOf(node, scope));
    }
    case Kind::kFilter: {
      const Value subject = child(0);
      return Filter(*this, node.text, subject, ArgumentsOf(node, scope));
    }
    case Kind::kTest:
      return Value::Bool(Test(*this, node.text, child(0), ArgumentsOf(node, scope).Get(0)));
    case Kind::kUnary:
      return node.text == "not" ? Value::Bool(!Fix(child(0)).IsTrue())
                                : Operate(*this, node.text, Value::Integer(0), Fix(child(0)));
    case Kind::kBinary:
      return EvaluateBinary(node, scope);
    case Kind::kChoice:
      return child(Fix(child(0)).IsTrue() ? 1 : 2);
    default:
      SILT_CHECK(node.kind == Kind::kCapture);
      return Value::Text(Capture(node.children[0], NewScope(&scope)));
  }
}

}  // namespace silt::importers::jinja
