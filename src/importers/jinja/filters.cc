#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/strings.h"
#include "importers/jinja/library.h"

namespace silt::importers::jinja {
namespace {

using FilterResult = std::optional<Value>;

std::optional<double> ToReal(const Value& value) {
  if (value.IsNumber()) {
    return value.Real();
  }
  const std::string text(Trim(value.text));
  double real = 0;
  const char* end = text.data() + text.size();
  const bool is_number = !text.empty() && std::from_chars(text.data(), end, real).ptr == end;
  return is_number ? std::optional(real) : std::nullopt;
}

std::string TitleCase(std::string text) {
  for (size_t i = 0; i < text.size(); ++i) {
    const bool starts_word =
        i == 0 || std::string_view(" \t\n-([{<").find(text[i - 1]) != std::string_view::npos;
    text[i] = (starts_word ? Upper(text.substr(i, 1)) : Lower(text.substr(i, 1)))[0];
  }
  return text;
}

// These leave a variable in the subject settable.
FilterResult PassingFilter(const Interpreter& jinja, const std::string& name, const Value& subject,
                           const Arguments& given) {
  if (name == "default" || name == "d") {
    const bool is_missing = given.Get(1, "boolean").IsTrue()
                                ? !jinja.Fix(subject).IsTrue()
                                : subject.type == Value::Type::kUndefined;
    return is_missing ? (given.positional.empty() ? Value::Text("") : given.Get(0)) : subject;
  }
  if (ContainsIgnoreCase({"safe", "as_native"}, name) ||
      (ContainsIgnoreCase({"int", "as_number"}, name) && subject.type == Value::Type::kInteger)) {
    return subject;
  }
  if (name == "string" || name == "as_text") {
    return Value::Text(jinja.Show(subject));
  }
  if (name == "trim") {
    return Value::Text(std::string(Trim(jinja.Show(subject))));
  }
  if (name == "indent") {
    const Value width = given.Get(0, "width").Or(Value::Integer(4));
    const std::string blanks =
        width.IsText() ? width.text : Operate(jinja, "*", Value::Text(" "), width).text;
    return Value::Text((given.Get(1, "first").IsTrue() ? blanks : "") +
                       ReplaceAll(jinja.Show(subject), "\n", "\n" + blanks));
  }
  if (name == "join") {
    const Value attribute = given.Get(1, "attribute");
    std::vector<std::string> parts;
    for (const Value& item : ItemsOf(jinja, subject)) {
      parts.push_back(jinja.Show(attribute.IsAbsent() ? item : Member(jinja, item, attribute)));
    }
    return Value::Text(Join(parts, given.Get(0, "d").ToString()));
  }
  return std::nullopt;
}

FilterResult ScalarFilter(const Interpreter& jinja, const std::string& name, const Value& subject,
                          const Arguments& given) {
  const std::string text = subject.ToString();
  const std::optional<double> real = ToReal(subject);
  if (name == "lower" || name == "upper") {
    return Value::Text(name == "lower" ? Lower(text) : Upper(text));
  }
  if (name == "title" || name == "capitalize") {
    const size_t first = std::min<size_t>(text.size(), 1);
    return Value::Text(name == "title" ? TitleCase(text)
                                       : Upper(text.substr(0, first)) + Lower(text.substr(first)));
  }
  if (name == "replace" && given.positional.size() == 2 && given.Get(0).IsTrue()) {
    return Value::Text(ReplaceAll(text, given.Get(0).ToString(), given.Get(1).ToString()));
  }
  if (name == "format") {
    return Operate(jinja, "%", Value::Text(text), Value::List(given.positional));
  }
  if (name == "as_bool") {
    return Value::Bool(EqualsIgnoreCase(text, "true"));
  }
  if (name == "int" || (name == "as_number" && ParseInteger(text))) {
    return real ? Value::Integer(ParseInteger(text).value_or(static_cast<int64_t>(*real)))
                : given.Get(0, "default").Or(Value::Integer(0));
  }
  if (name == "float" || name == "as_number") {
    return real ? Value::Float(*real) : given.Get(0, "default").Or(Value::Float(0));
  }
  if (name == "abs" && real) {
    return Operate(jinja, *real < 0 ? "-" : "+", Value::Integer(0), subject);
  }
  if (name == "round" && real) {
    const double scale = std::pow(10, given.Get(0, "precision").Real());
    const std::string method = given.Get(1, "method").ToString();
    const double scaled = *real * scale;
    const double whole = method == "floor" ? std::floor(scaled) : std::nearbyint(scaled);
    return Value::Float((method == "ceil" ? std::ceil(scaled) : whole) / scale);
  }
  return std::nullopt;
}

// select, reject, selectattr and rejectattr.
Value Choose(const Interpreter& jinja, const std::string& name, std::vector<Value> items,
             const Arguments& given) {
  const size_t first = name.ends_with("attr") ? 1 : 0;
  std::erase_if(items, [&](const Value& item) {
    const Value subject = first == 1 ? Member(jinja, item, given.Get(0)) : item;
    const bool passes = given.Get(first).IsAbsent()
                            ? subject.IsTrue()
                            : Test(jinja, given.Get(first).text, subject, given.Get(first + 1));
    return passes == name.starts_with("reject");
  });
  return Value::List(items);
}

Value MapItems(const Interpreter& jinja, std::vector<Value> items, const Arguments& given) {
  for (Value& item : items) {
    if (given.positional.empty()) {
      item = Member(jinja, item, given.named["attribute"]).Or(given.named["default"]);
    } else {
      item = Filter(jinja, given.Get(0).text, item,
                    {{given.positional.begin() + 1, given.positional.end()}, given.named});
    }
  }
  return Value::List(items);
}

// sort, dictsort, min, max and unique.
Value Order(const Interpreter& jinja, const std::string& name, std::vector<Value> items,
            const Arguments& given) {
  const Value attribute = name == "dictsort" ? Value::Integer(0) : given.named["attribute"];
  const auto key_of = [&](const Value& item) {
    const Value key = attribute.IsAbsent() ? item : Member(jinja, item, attribute);
    const bool folds = key.IsText() && !given.named["case_sensitive"].IsTrue();
    return folds ? Value::Text(Lower(key.text)) : key;
  };
  if (name == "unique") {
    const Value first_seen = Value::Map();
    for (const Value& item : items) {
      first_seen.Put(key_of(item), first_seen.At(key_of(item)).Or(item));
    }
    return Value::List(*first_seen.items);
  }
  const bool descends = name == "max" || given.Get(0, "reverse").IsTrue();
  std::ranges::stable_sort(items, [&](const Value& a, const Value& b) {
    return Operate(jinja, descends ? ">" : "<", key_of(a), key_of(b)).IsTrue();
  });
  return name.starts_with('m') ? Member(jinja, Value::List(items), Value::Integer(0))
                               : Value::List(items);
}

FilterResult SequenceFilter(const Interpreter& jinja, const std::string& name, const Value& subject,
                            const Arguments& given) {
  const auto items = [&] { return ItemsOf(jinja, subject); };
  if (name == "length" || name == "count") {
    return Value::Integer(std::ssize(items()));
  }
  if (name == "list") {
    return Value::List(items());
  }
  if (name == "first" || name == "last") {
    return Member(jinja, Value::List(items()), Value::Integer(name == "first" ? 0 : -1));
  }
  if (name == "reverse") {
    const Value list = Value::List(items());
    std::ranges::reverse(*list.items);
    return subject.IsText() ? Value::Text(Join(list.Texts(), "")) : list;
  }
  if (name == "sum" && given.positional.empty() && !given.named.IsTrue()) {
    Value sum = Value::Integer(0);
    for (const Value& item : items()) {
      sum = Operate(jinja, "+", sum, item);
    }
    return sum;
  }
  if ((name == "items" || name == "dictsort") && subject.IsMap()) {
    const Value pairs = Method(jinja, subject, "items").call({});
    return name == "items" ? pairs : Order(jinja, name, *pairs.items, {{}, given.named});
  }
  if (ContainsIgnoreCase({"sort", "min", "max", "unique"}, name)) {
    return Order(jinja, name, items(), given);
  }
  if (ContainsIgnoreCase({"select", "reject", "selectattr", "rejectattr"}, name)) {
    return Choose(jinja, name, items(), given);
  }
  return name == "map" ? FilterResult(MapItems(jinja, items(), given)) : std::nullopt;
}

}  // namespace

Value Filter(const Interpreter& jinja, const std::string& name, const Value& subject,
             const Arguments& arguments) {
  if (const FilterResult result = PassingFilter(jinja, name, subject, arguments)) {
    return *result;
  }
  const Value fixed = jinja.Fix(subject);
  const Arguments given{*jinja.Fix(Value::List(arguments.positional)).items,
                        jinja.Fix(arguments.named)};
  FilterResult result = ScalarFilter(jinja, name, fixed, given);
  result = result ? result : SequenceFilter(jinja, name, fixed, given);
  if (!result) {
    jinja.Fail(fmt::format("this use of the filter {} is beyond silt's Jinja", name));
  }
  return *result;
}

bool Test(const Interpreter& jinja, const std::string& name, const Value& subject,
          const Value& argument) {
  using Type = Value::Type;
  const bool is_sequence = subject.IsText() || subject.IsList() || subject.IsMap();
  const std::map<std::string, bool> by_type = {{"defined", subject.type != Type::kUndefined},
                                               {"undefined", subject.type == Type::kUndefined},
                                               {"none", subject.type == Type::kNone},
                                               {"boolean", subject.type == Type::kBool},
                                               {"integer", subject.type == Type::kInteger},
                                               {"float", subject.type == Type::kFloat},
                                               {"number", subject.IsNumber()},
                                               {"string", subject.IsText()},
                                               {"mapping", subject.IsMap() || subject["get"].call},
                                               {"sequence", is_sequence},
                                               {"iterable", is_sequence},
                                               {"callable", subject.call != nullptr}};
  if (by_type.contains(name)) {
    return by_type.at(name);
  }
  const Value fixed = jinja.Fix(subject);
  if (name == "true" || name == "false") {
    return fixed.type == Type::kBool && fixed.IsTrue() == (name == "true");
  }
  if (name == "odd" || name == "even" || name == "divisibleby") {
    const Value divisor = jinja.Fix(argument).Or(Value::Integer(2));
    return Operate(jinja, "%", fixed, divisor).IsTrue() == (name == "odd");
  }
  static const std::map<std::string, std::string> kComparisons = {
      {"eq", "=="}, {"equalto", "=="}, {"sameas", "=="}, {"==", "=="}, {"ne", "!="}, {"!=", "!="},
      {"lt", "<"},  {"le", "<="},      {"gt", ">"},      {"ge", ">="}, {"in", "in"}};
  if (!kComparisons.contains(name)) {
    jinja.Fail(fmt::format("the test `is {}` is beyond silt's Jinja", name));
  }
  return Operate(jinja, kComparisons.at(name), fixed, jinja.Fix(argument)).IsTrue();
}

}  // namespace silt::importers::jinja
