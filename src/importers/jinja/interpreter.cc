#include "importers/jinja/interpreter.h"

#include <utility>

#include "importers/jinja/library.h"

namespace silt::importers::jinja {
namespace {

constexpr int kDeepestCall = 50;
constexpr int64_t kMostSteps = 5'000'000;

struct Returned : std::exception {
  explicit Returned(Value returned) : value(std::move(returned)) {}
  Value value;
};

// Gives a variable another value for the life of the object.
template <typename T>
class Override {
 public:
  Override(T& target, T value) : target_(target), old_(std::exchange(target, std::move(value))) {}
  Override(const Override&) = delete;
  Override& operator=(const Override&) = delete;
  ~Override() { target_ = std::move(old_); }

 private:
  T& target_;
  T old_;
};

Value LoopState(const std::vector<Value>& items, size_t position) {
  const auto index = static_cast<int64_t>(position);
  const auto length = static_cast<int64_t>(items.size());
  const Value loop = Value::Object("loop");
  loop.Set("index", Value::Integer(index + 1));
  loop.Set("index0", Value::Integer(index));
  loop.Set("revindex", Value::Integer(length - index));
  loop.Set("revindex0", Value::Integer(length - index - 1));
  loop.Set("first", Value::Bool(index == 0));
  loop.Set("last", Value::Bool(index + 1 == length));
  loop.Set("length", Value::Integer(length));
  loop.Set("previtem", index > 0 ? items[position - 1] : Value());
  loop.Set("nextitem", index + 1 < length ? items[position + 1] : Value());
  loop.Set("cycle", Value::Object("cycle", [position](const Arguments& choices) {
             return choices.Get(position % std::max<size_t>(choices.positional.size(), 1));
           }));
  return loop;
}

}  // namespace

void Interpreter::Fail(std::string_view problem, std::string_view remedy) const {
  const bool is_elsewhere = !inner_.file.empty() && inner_.ToString() != outer_.ToString();
  throw Unconvertible(
      outer_,
      is_elsewhere ? fmt::format("{} (at {})", problem, inner_.ToString()) : std::string(problem),
      std::string(remedy));
}

void Interpreter::Enter(const Node& node) {
  inner_.line = node.line;
  if (calls_ == 0) {
    outer_ = inner_;
  }
  if (++steps_ > kMostSteps) {
    Fail("this template takes too long to render");
  }
}

std::string Interpreter::Render(const Node& body, const std::string& file) {
  const Override is_final(is_final_, true);
  inner_.file = file;
  std::string output;
  Run(body, NewScope(nullptr), output);
  return output;
}

Value Interpreter::Expand(std::string_view text, const Place& start) {
  const Node& body = expanded_.emplace_back(ParseTemplate(text, start));
  if (calls_ == 0) {
    outer_ = start;
  } else if (calls_ > kDeepestCall) {
    Fail("this setting is defined by itself");
  }
  const Override calls(calls_, calls_ + 1);
  const Override inner(inner_, start);
  Scope& scope = NewScope(nullptr);
  if (body.children.size() == 1 && body.children[0].kind == Node::Kind::kOutput) {
    return Evaluate(body.children[0].children[0], scope);
  }
  return Value::Text(Capture(body, scope));
}

std::string Interpreter::Show(const Value& value) const {
  if (value.type == Value::Type::kUndefined && !value.text.empty()) {
    Fail(fmt::format("{} is not defined", value.text));
  }
  if (!value.variable.empty()) {
    return Mark::Of(value, outer_.line).Encode();
  }
  return value.IsText() ? value.text : Fix(value).ToString();
}

Value Interpreter::Fix(const Value& value) const {
  Value fixed = value;
  if (!value.variable.empty()) {
    on_fixed_(Mark::Of(value, outer_.line));
    fixed.variable.clear();
  } else if (value.IsText()) {
    fixed.text = WithoutMarks(value.text, on_fixed_);
  } else if (value.IsList() || value.IsMap()) {
    fixed.items = Value::List(*value.items).items;
    fixed.keys = value.keys ? Value::List(*value.keys).items : nullptr;
    for (Value& item : *fixed.items) {
      item = Fix(item);
    }
  }
  return fixed;
}

Interpreter::Flow Interpreter::Run(const Node& node, Scope& scope, std::string& output) {
  using Kind = Node::Kind;
  Enter(node);
  const std::vector<Node>& children = node.children;
  switch (node.kind) {
    case Kind::kBody:
      return RunAll(node, scope, output);
    case Kind::kWith:
      return RunAll(node, NewScope(&scope), output);
    case Kind::kIf:
      return RunIf(node, scope, output);
    case Kind::kLoopExit:
      return node.text == "break" ? Flow::kBreak : Flow::kContinue;
    case Kind::kText:
      output += (is_final_ ? Mark().Encode() : "") + node.text;
      break;
    case Kind::kComment:
      output += is_final_ ? Mark{.kind = Mark::Kind::kComment, .text = node.text}.Encode() : "";
      break;
    case Kind::kOutput:
      output += Show(Evaluate(children[0], scope));
      break;
    case Kind::kFor:
      RunFor(node, scope, output);
      break;
    case Kind::kSet:
      Assign(children[0], Evaluate(children[1], scope), scope);
      break;
    case Kind::kDo:
      Evaluate(children[0], scope);
      break;
    case Kind::kMacro:
      scope.names[node.text] = Closure(node, inner_.file, &scope);
      break;
    case Kind::kCallBlock: {
      if (children[0].kind != Kind::kCall) {
        Fail("{% call %} needs a call of a macro");
      }
      const Value function = Evaluate(children[0].children[0], scope);
      const Arguments arguments = ArgumentsOf(children[0], scope);
      arguments.named.Set("caller", Closure(children[1], inner_.file, &scope));
      output += Show(Call(function, arguments));
      break;
    }
    default:
      Fail(fmt::format("{{% {} %}} does not belong in this file", node.text));
  }
  return Flow::kOn;
}

Interpreter::Flow Interpreter::RunAll(const Node& node, Scope& scope, std::string& output) {
  for (const Node& child : node.children) {
    if (const Flow flow = Run(child, scope, output); flow != Flow::kOn) {
      return flow;
    }
  }
  return Flow::kOn;
}

Interpreter::Flow Interpreter::RunIf(const Node& node, Scope& scope, std::string& output) {
  const std::vector<Node>& children = node.children;
  for (size_t i = 0; i + 1 < children.size(); i += 2) {
    if (Fix(Evaluate(children[i], scope)).IsTrue()) {
      return Run(children[i + 1], scope, output);
    }
  }
  return children.size() % 2 == 1 ? Run(children.back(), scope, output) : Flow::kOn;
}

void Interpreter::RunFor(const Node& node, Scope& scope, std::string& output) {
  Scope& inner = NewScope(&scope);
  std::vector<Value> items;
  for (const Value& item : ItemsOf(*this, Evaluate(node.children[1], scope))) {
    Assign(node.children[0], item, inner);
    if (Fix(Evaluate(node.children[2], inner)).IsTrue()) {
      items.push_back(item);
    }
  }
  for (size_t i = 0; i < items.size(); ++i) {
    inner.names = {{"loop", LoopState(items, i)}};
    Assign(node.children[0], items[i], inner);
    if (Run(node.children[3], inner, output) == Flow::kBreak) {
      break;
    }
  }
  if (items.empty()) {
    Run(node.children[4], scope, output);
  }
}

void Interpreter::Assign(const Node& target, const Value& value, Scope& scope) {
  if (target.kind == Node::Kind::kName) {
    scope.names[target.text] = value;
  } else if (target.kind == Node::Kind::kAttribute) {
    Store(*this, Evaluate(target.children[0], scope), Value::Text(target.text), value);
  } else {
    const std::vector<Value> items = ItemsOf(*this, value);
    if (items.size() != target.children.size()) {
      Fail(fmt::format("{} values are assigned to {} names", items.size(), target.children.size()));
    }
    for (size_t i = 0; i < items.size(); ++i) {
      Assign(target.children[i], items[i], scope);
    }
  }
}

std::string Interpreter::Capture(const Node& body, Scope& scope) {
  const Override is_final(is_final_, false);
  std::string output;
  Run(body, scope, output);
  return output;
}

Value Interpreter::Macro(const Node& definition, const std::string& file) {
  return Closure(definition, file, nullptr);
}

Value Interpreter::Closure(const Node& definition, const std::string& file, const Scope* parent) {
  return Value::Object(definition.text, [this, &definition, file, parent](const Arguments& given) {
    if (calls_ > kDeepestCall) {
      Fail(fmt::format("the macro {} calls itself without end", definition.text));
    }
    Scope& scope = NewScope(parent);
    const Override calls(calls_, calls_ + 1);
    const Override inner(inner_, Place{file, definition.line});
    const Override in_macro(in_macro_, true);
    Bind(definition, given, scope);
    try {
      return Value::Text(Capture(definition.children.back(), scope));
    } catch (const Returned& returned) {
      return returned.value;
    }
  });
}

void Interpreter::Bind(const Node& definition, const Arguments& arguments, Scope& scope) {
  const size_t count = definition.children.size() - 1;
  for (size_t i = 0; i < count; ++i) {
    const Node& parameter = definition.children[i];
    const Value given = arguments.Get(i, parameter.text);
    const bool has_default = given.type == Value::Type::kUndefined && !parameter.children.empty();
    scope.names[parameter.text] = has_default ? Evaluate(parameter.children[0], scope) : given;
  }
  const Value extras = Value::Map();
  for (const auto& [name, value] : arguments.named.Members()) {
    if (name == "caller") {
      scope.names[name] = value;
    } else if (!scope.names.contains(name)) {
      extras.Set(name, value);
    }
  }
  // The macros that are built in take no more than they name, so more would be lost in silence.
  if (inner_.file.empty() && (extras.IsTrue() || arguments.positional.size() > count)) {
    Fail(fmt::format("silt's version of {} lacks the argument {}", definition.text,
                     extras.IsTrue() ? extras.Members()[0].first : std::to_string(count + 1)));
  }
  scope.names["kwargs"] = extras;
  const std::vector<Value>& all = arguments.positional;
  scope.names["varargs"] = Value::List({all.begin() + std::min(count, all.size()), all.end()});
}

Value Interpreter::Call(const Value& function, const Arguments& arguments) {
  if (!function.call) {
    Fail(fmt::format("there is no macro {}", function.text),
         "If a package has it, run dbt deps and import again, or else write it as plain SQL");
  }
  return function.call(arguments);
}

void Interpreter::Return(Value value) {
  if (!in_macro_) {
    Fail("return() stands outside a macro");
  }
  throw Returned(std::move(value));
}

}  // namespace silt::importers::jinja
