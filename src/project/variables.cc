#include "project/variables.h"

#include <algorithm>

#include "base/strings.h"
#include "engine/quote.h"
#include "engine/tokens.h"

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

class Expander {
 public:
  Expander(std::string_view text, const Config& config) : reader_(text), config_(config) {}

  std::string Run() {
    std::string text;
    size_t copied = 0;
    while (!reader_.AtEnd()) {
      const size_t start = reader_.Peek().offset;
      if (const auto replacement = Expand()) {
        text.append(reader_.sql().substr(copied, start - copied)).append(*replacement);
        copied = reader_.Previous().end();
      }
    }
    return text.append(reader_.sql().substr(copied));
  }

 private:
  bool Touches(size_t ahead) const {
    return (ahead == 0 ? reader_.Previous() : reader_.Peek(ahead - 1)).end() ==
           reader_.Peek(ahead).offset;
  }

  const Setting& Lookup(std::string_view name) const {
    const auto found = config_.variables.find(Lower(name));
    if (found == config_.variables.end()) {
      std::vector<std::string> names = {"source"};
      for (const auto& [known, setting] : config_.variables) {
        names.push_back(known);
      }
      reader_.Fail(fmt::format("there is no variable @{}. {} Variables are set in {}.", name,
                               Suggest(name, names), kConfigName));
    }
    return found->second;
  }

  std::string Interpolate(std::string_view text) const {
    std::string result;
    for (size_t open = text.find("@{"); open != std::string_view::npos; open = text.find("@{")) {
      const size_t close = text.find('}', open);
      if (close == std::string_view::npos) {
        break;
      }
      result.append(text.substr(0, open))
          .append(Lookup(text.substr(open + 2, close - open - 2)).Resolve());
      text.remove_prefix(close + 1);
    }
    return result.append(text);
  }

  // Takes at least one token, and gives the text that replaces those taken, if they change.
  std::optional<std::string> Expand() {
    const Token& token = reader_.Peek();
    std::optional<std::string> replacement;
    if (reader_.Sees("@ {") || (token.kind == TokenKind::kWord && reader_.Peek(1).Is("@") &&
                                reader_.Peek(2).Is("{") && Touches(1))) {
      return BuiltName();
    }
    // <@ and ^@ are operators.
    if (token.Is("@") && reader_.Peek(1).kind == TokenKind::kWord && Touches(1) &&
        !(reader_.Previous().IsAny({"<", "^"}) && Touches(0) &&
          !config_.variables.contains(Lower(reader_.Peek(1).text)))) {
      replacement = Literal(reader_.Peek(1).text);
      reader_.Next();
    } else if (token.kind <= TokenKind::kString &&
               token.text.find("@{") != std::string_view::npos) {
      const std::string value = Interpolate(token.Value());
      replacement = token.kind == TokenKind::kString ? OneLine(value) : engine::QuoteName(value);
      replacement->append(std::ranges::count(token.text, '\n'), '\n');
    }
    reader_.Next();
    return replacement;
  }

  std::string Literal(std::string_view name) const {
    if (EqualsIgnoreCase(name, "source")) {
      return std::string(kSourcePlaceholder);
    }
    const Setting& setting = Lookup(name);
    const std::string value = setting.Resolve();
    if (setting.is_quoted ||
        (!IsPlainNumber(value) && !ContainsIgnoreCase({"true", "false"}, value))) {
      return OneLine(value);
    }
    return value.starts_with('-') ? "(" + value + ")" : value;
  }

  // A name such as raw_@{region}_orders.
  std::string BuiltName() {
    std::string name;
    do {
      if (reader_.Accept("@ {")) {
        name += Lookup(reader_.Peek().text).Resolve();
        reader_.Next();
        reader_.Expect("}");
      } else {
        name += reader_.Next().text;
      }
    } while (Touches(0) && (reader_.Sees("@ {") || reader_.Peek().kind == TokenKind::kWord));
    return engine::QuoteName(name);
  }

  engine::TokenReader reader_;
  const Config& config_;
};

}  // namespace

std::string ExpandVariables(std::string_view text, const Config& config) {
  return Expander(text, config).Run();
}

}  // namespace silt::project
