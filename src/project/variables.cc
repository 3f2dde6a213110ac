#include "project/variables.h"

#include <algorithm>
#include <charconv>

#include "base/strings.h"
#include "engine/sql/quote.h"
#include "engine/sql/tokens.h"
#include "project/condition.h"

namespace silt::project {
namespace {

using engine::Token;
using engine::TokenKind;

bool IsPlainNumber(std::string_view text) {
  text.remove_prefix(text.starts_with('-') ? 1 : 0);
  const std::vector<std::string> parts = Split(text, '.');
  const bool has_leading_zero = parts[0].size() > 1 && parts[0][0] == '0';
  return parts.size() <= 2 && !has_leading_zero &&
         std::ranges::all_of(parts, [](const std::string& part) {
           return !part.empty() && std::ranges::all_of(part, IsDigit);
         });
}

// A string literal on one line.
std::string OneLine(const std::string& value) {
  if (value.find('\n') == std::string::npos) {
    return engine::QuoteText(value);
  }
  return "E" + ReplaceAll(engine::QuoteText(ReplaceAll(value, "\\", "\\\\")), "\n", "\\n");
}

bool IsFraction(const std::string& text) {
  double number = 0;
  const char* const end = text.data() + text.size();
  const bool is_padded = text.size() > 1 && text[0] == '0' && IsDigit(text[1]);
  return (text.find('.') != std::string::npos || Lower(text).find("e-") != std::string::npos) &&
         !is_padded && IsDigit(text.back()) && std::from_chars(text.data(), end, number).ptr == end;
}

MacroValue ValueOf(const std::string& name, const Setting& setting) {
  const std::string value = ResolveVariable(name, setting);
  // YAML often needs quotes around ${NAME}, so they do not say that it is text. As text, a fraction
  // would be rounded to the type of what it meets.
  const bool is_number = value != setting.raw && IsFraction(value);
  if (!is_number && (setting.is_quoted ||
                     (!IsPlainNumber(value) && !ContainsIgnoreCase({"true", "false"}, value)))) {
    return {OneLine(value), value};
  }
  return {value.starts_with('-') ? "(" + value + ")" : value, value};
}

class Expander {
 public:
  // The first step has no `bindings`.
  Expander(std::string_view text, const Scope& scope, const Bindings* bindings,
           std::set<std::string>& left)
      : reader_(text), scope_(scope), bindings_(bindings), left_(left) {}

  std::string Run() {
    std::string text = ExpandUntil([&] { return reader_.AtEnd(); }, 0);
    return text.append(reader_.sql().substr(reader_.Previous().end()));
  }

 private:
  // The text from `copied` up to the last token taken.
  std::string ExpandUntil(const std::function<bool()>& is_end, size_t copied) {
    std::string text;
    while (!is_end()) {
      const size_t start = reader_.Peek().offset;
      if (const auto replacement = Expand()) {
        const std::string_view old = reader_.sql().substr(start, reader_.Previous().end() - start);
        const auto lost_lines =
            std::ranges::count(old, '\n') - std::ranges::count(*replacement, '\n');
        text.append(reader_.sql().substr(copied, start - copied)).append(*replacement);
        text.append(std::max<ptrdiff_t>(lost_lines, 0), '\n');
        copied = reader_.Previous().end();
      }
    }
    return text.append(reader_.sql().substr(copied, reader_.Previous().end() - copied));
  }

  bool Touches(size_t ahead) const {
    return (ahead == 0 ? reader_.Previous() : reader_.Peek(ahead - 1)).end() ==
           reader_.Peek(ahead).offset;
  }

  // Nothing for what is left to the second step, or what that step takes for plain text.
  std::optional<MacroValue> Lookup(std::string_view spelling) const {
    const std::string name = Lower(spelling);
    if (const auto found = scope_.arguments.find(name); found != scope_.arguments.end()) {
      const std::vector<Token> tokens = engine::Tokenize(found->second);
      return MacroValue{found->second, tokens.size() == 2 ? tokens[0].Value() : found->second};
    }
    if (const auto found = scope_.variables.find(name);
        found != scope_.variables.end() && name != "source") {
      return ValueOf(name, found->second);
    }
    if (std::ranges::count(BatchMacroNames(), name) > 0) {
      left_.insert(name);
      return bindings_ != nullptr ? std::optional(BatchMacro(name, *bindings_)) : std::nullopt;
    }
    if (bindings_ != nullptr) {
      return std::nullopt;
    }
    std::vector<std::string> names = BatchMacroNames();
    for (const auto& [known, setting] : scope_.variables) {
      names.push_back(known);
    }
    const auto meant = NearestWord(name, names);
    reader_.Fail(fmt::format("there is no variable @{}. {}Variables are set in {}.", spelling,
                             meant ? "Did you mean " + *meant + "? " : "", kConfigName));
  }

  std::string TextOf(std::string_view name) const {
    const auto value = Lookup(name);
    return value ? value->text : fmt::format("@{{{}}}", name);
  }

  std::string Interpolate(std::string_view text) const {
    std::string result;
    for (size_t open = text.find("@{"); open != std::string_view::npos; open = text.find("@{")) {
      const size_t close = text.find('}', open);
      if (close == std::string_view::npos) {
        break;
      }
      result.append(text.substr(0, open)).append(TextOf(text.substr(open + 2, close - open - 2)));
      text.remove_prefix(close + 1);
    }
    return result.append(text);
  }

  // Takes at least one token, and gives the text that replaces those taken, if they change.
  std::optional<std::string> Expand() {
    const Token& token = reader_.Peek();
    if (reader_.Sees("@ {") || (token.kind == TokenKind::kWord && reader_.Peek(1).Is("@") &&
                                reader_.Peek(2).Is("{") && Touches(1))) {
      return BuiltName();
    }
    if (token.Is("@") && reader_.Peek(1).kind == TokenKind::kWord && Touches(1)) {
      return Macro();
    }
    std::optional<std::string> replacement;
    if (token.kind <= TokenKind::kString && token.text.find("@{") != std::string_view::npos) {
      const std::string value = Interpolate(token.Value());
      replacement = token.kind == TokenKind::kString ? OneLine(value) : engine::QuoteName(value);
    }
    reader_.Next();
    return replacement;
  }

  std::optional<std::string> Macro() {
    const std::string name = Lower(reader_.Peek(1).text);
    const bool is_call = reader_.Peek(2).Is("(") && !scope_.variables.contains(name);
    // <@ and ^@ are operators.
    if (reader_.Previous().IsAny({"<", "^"}) && Touches(0) && !scope_.variables.contains(name) &&
        !scope_.arguments.contains(name) && std::ranges::count(BatchMacroNames(), name) == 0) {
      reader_.Next();
      return std::nullopt;
    }
    if (is_call && scope_.macros.contains(name)) {
      reader_.Next();
      return "";
    }
    if (reader_.Sees("@ IF (")) {
      return If();
    }
    if (reader_.Sees("@ VAR (")) {
      return Var();
    }
    if (reader_.Accept("@ SQL (")) {
      const std::string text = Argument(true, false);
      reader_.Expect(")");
      return nested_in_open_if_ ? "@SQL(" + text + ")" : text;
    }
    if (is_call && Touches(2) && std::ranges::count(BatchMacroNames(), name) == 0) {
      reader_.Fail(fmt::format(
          "there is no macro @{}. silt has @IF, @VAR and @SQL, and those that CREATE MACRO defines "
          "in macros/*.sql.",
          reader_.Peek(1).text));
    }
    const auto value = Lookup(reader_.Peek(1).text);
    reader_.Next();
    reader_.Next();
    if (name == "is_incremental" && reader_.Accept("( )") && !value) {
      return "@is_incremental";
    }
    return value ? std::optional(value->sql) : std::nullopt;
  }

  // The text up to the parenthesis or comma that ends an argument. One that is not wanted is not
  // looked into, and gives only its line breaks.
  std::string Argument(bool is_wanted, bool ends_at_comma = true) {
    constexpr int kMostNesting = 100;
    if (++nesting_ > kMostNesting) {
      reader_.Fail("macros are nested too deeply");
    }
    const size_t start = reader_.Previous().end();
    size_t length = 0;
    for (int depth = 0;; ++length) {
      const Token& token = reader_.Peek(length);
      depth += (token.Opens() ? 1 : 0) - (token.Closes() ? 1 : 0);
      if (token.kind == TokenKind::kEnd || depth < 0 ||
          (depth == 0 && ends_at_comma && token.Is(","))) {
        break;
      }
    }
    const size_t end = reader_.Peek(length).offset;
    const auto is_end = [&] { return reader_.Peek().offset >= end; };
    std::string text = is_wanted ? ExpandUntil(is_end, start) : "";
    const size_t copied = is_wanted ? reader_.Previous().end() : start;
    while (!is_end()) {
      reader_.Next();
    }
    --nesting_;
    return text.append(std::ranges::count(reader_.sql().substr(copied, end - copied), '\n'), '\n');
  }

  std::string If() {
    const bool is_item = reader_.Previous().IsAny({",", "(", "SELECT", "DISTINCT", "BY"});
    reader_.Expect("@ IF (");
    const std::string condition = Argument(true);
    const bool is_open = bindings_ == nullptr &&
                         std::ranges::any_of(engine::Tokenize(condition),
                                             [](const Token& token) { return token.Is("@"); });
    bool holds = false;
    try {
      holds = !is_open && IsTrue(condition);
    } catch (const engine::SqlError& error) {
      reader_.Fail(ReplaceAll(error.what(), kMacroPrefix, "@"));
    }
    const bool was_nested = std::exchange(nested_in_open_if_, nested_in_open_if_ || is_open);
    reader_.Expect(",");
    const std::string first = Argument(is_open || holds);
    const std::string second = reader_.Accept(",") ? Argument(is_open || !holds) : "";
    reader_.Expect(")");
    nested_in_open_if_ = was_nested;
    if (is_open) {
      return fmt::format("@IF({},{},{})", condition, first, second);
    }
    // An item of a list that comes to nothing takes its comma with it.
    if (is_item && nesting_ == 0 && Trim(first + second).empty()) {
      reader_.Accept(",");
    }
    return std::string(std::ranges::count(condition, '\n'), '\n') + " " + first + second + " ";
  }

  // @VAR('name', default)
  std::string Var() {
    reader_.Expect("@ VAR (");
    const auto found = scope_.variables.find(Lower(reader_.Next().Value()));
    const bool is_set = found != scope_.variables.end();
    const std::string fallback = reader_.Accept(",") ? Argument(!is_set) : "NULL";
    reader_.Expect(")");
    return is_set ? ValueOf(found->first, found->second).sql : fallback;
  }

  // A name such as raw_@{region}_orders.
  std::string BuiltName() {
    std::string name;
    do {
      if (reader_.Accept("@ {")) {
        name += TextOf(reader_.Peek().text);
        reader_.Next();
        reader_.Expect("}");
      } else {
        name += reader_.Next().text;
      }
    } while (Touches(0) && (reader_.Sees("@ {") || reader_.Peek().kind == TokenKind::kWord));
    return engine::QuoteName(name);
  }

  engine::TokenReader reader_;
  const Scope& scope_;
  const Bindings* bindings_;
  std::set<std::string>& left_;
  int nesting_ = 0;
  // Inside an @IF that the second step decides, whose commas must stay as they are.
  bool nested_in_open_if_ = false;
};

}  // namespace

std::string ExpandVariables(std::string_view text, const Scope& scope,
                            std::set<std::string>& batch_macros) {
  return Expander(text, scope, nullptr, batch_macros).Run();
}

std::string EscapeMacros(std::string_view sql) {
  std::string text;
  size_t copied = 0;
  for (const Token& token : engine::Tokenize(sql)) {
    text += sql.substr(copied, token.offset - copied);
    copied = token.end();
    if (token.kind == TokenKind::kString && token.text.find("@{") != std::string_view::npos) {
      text += "(" + ReplaceAll(engine::QuoteText(token.Value()), "@{", "@' || '{") + ")";
      continue;
    }
    text += token.text;
    const std::string_view rest = sql.substr(copied);
    if (token.Is("@") && !rest.starts_with('>') && !rest.starts_with('@')) {
      text += ' ';
    }
  }
  return text;
}

std::string ExpandBatchMacros(std::string_view text, const Bindings& bindings) {
  const Scope nothing;
  std::set<std::string> used;
  return Expander(text, nothing, &bindings, used).Run();
}

}  // namespace silt::project
