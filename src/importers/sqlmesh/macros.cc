#include "importers/sqlmesh/macros.h"

#include <algorithm>

#include "base/strings.h"
#include "engine/sql/quote.h"
#include "importers/sql_text.h"

namespace silt::importers::sqlmesh {
namespace {

using engine::Token;
using engine::TokenKind;
using engine::TokenReader;

constexpr int kDeepestMacro = 50;

// A lone string or name without its quotes, and anything else as it is.
std::string Unquoted(std::string_view sql) {
  const std::vector<Token> tokens = engine::Tokenize(sql);
  return tokens.size() == 2 ? tokens[0].Value() : std::string(sql);
}

std::string_view ArgumentText(TokenReader& reader) {
  reader.Expect("(");
  const size_t start = reader.Previous().end();
  if (!reader.Sees(")")) {
    reader.Until({});
  }
  reader.Expect(")");
  return reader.sql().substr(start, reader.Previous().offset - start);
}

}  // namespace

void MacroExpander::Fail(std::string problem) const {
  throw Unconvertible(place_, std::move(problem),
                      "Write that part as plain SQL, or as a CREATE MACRO in macros/");
}

bool MacroExpander::Define(std::string_view statement, const Place& start) {
  TokenReader reader(statement);
  if (!reader.Accept("@ DEF (")) {
    return false;
  }
  const std::string name = Lower(reader.Name());
  reader.Expect(",");
  const std::string_view value = reader.Until({});
  const bool is_lambda = TokenReader(value).Until({"- >"}) != value;
  const Place place{start.file, start.line + engine::LineAt(statement, reader.Peek().offset) - 1};
  std::string sql = is_lambda ? std::string(value) : Expand(value, place);
  definitions_[name] = std::move(sql);
  return true;
}

std::string MacroExpander::Expand(std::string_view sql, const Place& start) {
  start_ = place_ = start;
  depth_ = 0;
  parameters_.clear();
  return ExpandText(sql);
}

std::string MacroExpander::ExpandText(std::string_view sql) {
  if (++depth_ > kDeepestMacro) {
    Fail("a macro here calls itself without end");
  }
  TokenReader reader(sql);
  std::string text;
  size_t copied = 0;
  while (!reader.AtEnd()) {
    const size_t start = reader.Peek().offset;
    if (depth_ == 1 && reader.Peek().text.find('@') != std::string_view::npos) {
      place_.line = start_.line + engine::LineAt(sql, start) - 1;
    }
    if (const auto replacement = ExpandNext(reader)) {
      text.append(sql.substr(copied, start - copied)).append(*replacement);
      copied = reader.Previous().end();
    }
  }
  --depth_;
  return text.append(sql.substr(copied));
}

// Takes at least one token, and gives the text that replaces those taken, if they change.
std::optional<std::string> MacroExpander::ExpandNext(TokenReader& reader) {
  const Token before = reader.Previous();
  const Token token = reader.Next();
  const Token next = reader.Peek();
  const bool is_joined = before.end() == token.offset && before.kind == TokenKind::kWord;
  if (token.kind == TokenKind::kWord && parameters_.contains(Lower(token.text)) &&
      !before.Is(".") && !next.Is("(") && !(next.Is("@") && next.offset == token.end())) {
    return parameters_.at(Lower(token.text));
  }
  if (token.kind == TokenKind::kQuotedName && token.text.find('@') != std::string_view::npos) {
    return engine::QuoteName(Template(token.Value()));
  }
  if (token.kind == TokenKind::kString && token.text.find("@{") != std::string_view::npos) {
    conversion_.List(place_, "silt fills in @{...} inside a plain string, which SQLMesh does not",
                     "To keep the text, write it as '@' || '{...}'");
  }
  if (!token.Is("@") || next.offset != token.end() ||
      (before.Is("<") && !IsVariable(Lower(next.text)))) {
    return std::nullopt;
  }
  if (next.kind == TokenKind::kString) {
    return engine::QuoteText(Template(reader.Next().Value()));
  }
  if (reader.Accept("{")) {
    const std::string name = Lower(reader.Name());
    reader.Expect("}");
    return Variable(name, true);
  }
  if (next.kind != TokenKind::kWord) {
    return std::nullopt;
  }
  reader.Next();
  if (reader.Sees("(") && !IsVariable(Lower(next.text))) {
    return Call(std::string(next.text), before.IsAny({",", "(", "[", "SELECT", "DISTINCT", "BY"}),
                reader);
  }
  return Variable(Lower(next.text), is_joined || before.IsAny({".", "AS"}) || reader.Sees("."));
}

bool MacroExpander::IsVariable(const std::string& name) const {
  return parameters_.contains(name) || conversion_.variables.contains(name) ||
         name == "this_model" || IsIntervalMacro(name);
}

std::string MacroExpander::Variable(const std::string& name, bool is_in_name) {
  for (const Bindings* bindings : {&parameters_, &definitions_}) {
    if (bindings->contains(name)) {
      return is_in_name ? Unquoted(bindings->at(name)) : bindings->at(name);
    }
  }
  if (name == "runtime_stage") {
    return is_in_name ? "evaluating" : "'evaluating'";
  }
  // The older names of @execution_*.
  const std::string known = name.starts_with("latest_") && IsSiltMacro("execution" + name.substr(6))
                                ? "execution" + name.substr(6)
                                : name;
  const auto has_it = [&](const auto& entry) { return entry.second.contains(name); };
  if (!IsSiltMacro(known) && !IsVariable(name) && !has_parameters_ &&
      std::ranges::none_of(conversion_.environments, has_it)) {
    Fail(fmt::format("silt has no value for @{}", name));
  }
  return is_in_name && name != "this_model" ? "@{" + known + "}" : "@" + known;
}

// The text of @'...' or of a quoted name, with its variables filled in.
std::string MacroExpander::Template(std::string_view text) {
  std::string result;
  for (size_t at = 0; at < text.size(); ++at) {
    const size_t brace = text.substr(at).starts_with("@{") ? 1 : 0;
    size_t length = 0;
    while (text[at] == '@' && at + 1 + brace + length < text.size() &&
           IsWord(text.substr(at + 1 + brace, length + 1))) {
      ++length;
    }
    const std::string name = length == 0 ? "" : Lower(text.substr(at + 1 + brace, length));
    if (IsVariable(name) || IsSiltMacro(name) || definitions_.contains(name)) {
      result += Variable(name, true);
      at += length + (2 * brace);
    } else {
      result += text[at];
    }
  }
  return result;
}

std::string MacroExpander::Apply(std::string_view lambda, const Texts& values) {
  TokenReader reader(lambda);
  if (reader.Accept("@") && definitions_.contains(Lower(reader.Peek().text))) {
    return ExpandText(fmt::format("{}{}", lambda, Parenthesize(values)));
  }
  const Texts names = reader.Sees("(") ? reader.NameList() : Texts{reader.Name()};
  if (!reader.Accept("- >") || names.size() != values.size()) {
    Fail(fmt::format("{} is no function of {} values", Excerpt(lambda), values.size()));
  }
  const Bindings outer = parameters_;
  for (size_t i = 0; i < names.size(); ++i) {
    parameters_[Lower(names[i])] = values[i];
  }
  const std::string text = ExpandText(lambda.substr(reader.Peek().offset));
  parameters_ = outer;
  return text;
}

std::optional<std::string> MacroExpander::CallOverList(const std::string& name,
                                                       const Texts& arguments) {
  if ((name != "each" && name != "reduce") || arguments.size() < 2) {
    return std::nullopt;
  }
  const std::string list = ExpandText(Join({arguments.begin(), arguments.end() - 1}, ", "));
  Texts items = SplitAtCommas(list);
  items = items.size() == 1 ? ListItems(list) : items;
  if (items.empty() || (items.size() == 1 && items[0].starts_with('@'))) {
    Fail(fmt::format("the list of this @{} is empty or not known before a run", Upper(name)));
  }
  if (name == "each") {
    for (std::string& item : items) {
      item = Apply(arguments.back(), {item});
    }
    return Join(items, ", ");
  }
  for (size_t i = 1; i < items.size(); ++i) {
    items[0] = Apply(arguments.back(), {items[0], items[i]});
  }
  return items[0];
}

// @WHERE(condition) x > 1, and its kin.
std::string MacroExpander::Clause(const std::string& name, const Texts& arguments,
                                  TokenReader& reader) {
  const std::string_view body =
      reader.Until({"GROUP BY", "HAVING", "QUALIFY", "WINDOW", "ORDER BY", "LIMIT", "UNION",
                    "EXCEPT", "INTERSECT", ";", "@ GROUP_BY", "@ HAVING", "@ ORDER_BY", "@ LIMIT"});
  return fmt::format("@IF({}, {})", ExpandText(Join(arguments, ", ")),
                     Branch(ReplaceAll(Upper(name), "_", " ") + " " + ExpandText(body)));
}

std::string MacroExpander::Call(const std::string& written, bool starts_item, TokenReader& reader) {
  const std::string name = Lower(written);
  const std::string_view inside = ArgumentText(reader);
  Texts arguments = SplitAtCommas(inside);
  if (const auto sql = CallOverList(name, arguments)) {
    return *sql;
  }
  if (ContainsIgnoreCase({"where", "having", "group_by", "order_by", "limit"}, name)) {
    return Clause(name, arguments, reader);
  }
  for (std::string& argument : arguments) {
    argument = ExpandText(argument);
  }
  if (definitions_.contains(name)) {
    return Apply(definitions_.at(name), arguments);
  }
  if (name == "var" && !arguments.empty() && definitions_.contains(Lower(Unquoted(arguments[0])))) {
    return definitions_.at(Lower(Unquoted(arguments[0])));
  }
  if (name == "var" || name == "if") {
    // As it was written, unless a branch has grown commas.
    const std::string text = ExpandText(inside);
    // An item of a list that is left out takes its comma with it.
    const bool is_item = name == "if" && arguments.size() == 2 && starts_item && reader.Accept(",");
    if (is_item) {
      arguments[1] += ",";
    }
    std::ranges::transform(arguments, arguments.begin(), Branch);
    const bool is_intact = !is_item && SplitAtCommas(text).size() == arguments.size();
    return fmt::format("@{}({})", written, is_intact ? text : Join(arguments, ", "));
  }
  if (name == "sql" && arguments.size() == 1) {
    const std::vector<Token> tokens = engine::Tokenize(arguments[0]);
    const bool is_string = tokens.size() == 2 && tokens[0].kind == TokenKind::kString;
    return is_string ? ExpandText(Template(tokens[0].Value())) : arguments[0];
  }
  const auto sql = BuiltInMacro(name, arguments);
  if (!sql) {
    Fail(fmt::format("silt cannot expand this call of the macro @{}", written));
  }
  return *sql;
}

}  // namespace silt::importers::sqlmesh
