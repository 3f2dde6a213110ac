#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>

#include "importers/jinja/marks.h"
#include "importers/jinja/syntax.h"

namespace silt::importers::jinja {

// Runs templates. Whatever it cannot do is Unconvertible. The trees must outlive it.
class Interpreter {
 public:
  // Gives the value of a global name, or Undefined.
  using Globals = std::function<Value(const std::string& name)>;

  Interpreter(Globals globals, OnFixed on_fixed)
      : globals_(std::move(globals)), on_fixed_(std::move(on_fixed)) {}

  // The text, with marks.
  std::string Render(const Node& body, const std::string& file);
  // For Jinja inside a setting. A template that is one {{ }} gives its value, whatever the type.
  Value Expand(std::string_view text, const Place& start);
  // `file` is empty for a macro that is built in.
  Value Macro(const Node& definition, const std::string& file);
  Value Call(const Value& function, const Arguments& arguments);
  // Ends the running macro.
  [[noreturn]] void Return(Value value);

  // The value as it goes into a template's text.
  std::string Show(const Value& value) const;
  // The value, on which the text now depends in a way that no silt variable can express.
  Value Fix(const Value& value) const;

  bool in_macro() const { return in_macro_; }
  // In the outermost template.
  const Place& place() const { return outer_; }
  void set_place(const Place& place) { outer_ = inner_ = place; }
  [[noreturn]] void Fail(std::string_view problem,
                         std::string_view remedy = "Write that part as plain SQL") const;

 private:
  struct Scope {
    const Scope* parent = nullptr;
    std::map<std::string, Value> names;
  };
  enum class Flow : uint8_t { kOn, kBreak, kContinue };

  void Enter(const Node& node);
  Scope& NewScope(const Scope* parent) { return scopes_.emplace_back(Scope{parent}); }
  Flow Run(const Node& node, Scope& scope, std::string& output);
  Flow RunAll(const Node& node, Scope& scope, std::string& output);
  Flow RunIf(const Node& node, Scope& scope, std::string& output);
  void RunFor(const Node& node, Scope& scope, std::string& output);
  void Assign(const Node& target, const Value& value, Scope& scope);
  std::string Capture(const Node& body, Scope& scope);
  Value Closure(const Node& definition, const std::string& file, const Scope* parent);
  void Bind(const Node& definition, const Arguments& arguments, Scope& scope);

  Value Evaluate(const Node& node, Scope& scope);
  Value EvaluateBinary(const Node& node, Scope& scope);
  Value Lookup(const std::string& name, const Scope* scope);
  // The children after the first.
  Arguments ArgumentsOf(const Node& node, Scope& scope);

  Globals globals_;
  OnFixed on_fixed_;
  std::deque<Scope> scopes_;
  std::deque<Node> expanded_;
  Place outer_;
  Place inner_;
  // How many macros and settings are being run.
  int calls_ = 0;
  bool in_macro_ = false;
  // Whether the text goes straight to the result, so that it can hold marks for tags and comments.
  bool is_final_ = false;
  int64_t steps_ = 0;
};

}  // namespace silt::importers::jinja
