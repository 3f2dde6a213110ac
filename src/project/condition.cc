#include "project/condition.h"

#include <charconv>
#include <variant>

#include "base/strings.h"
#include "engine/sql/tokens.h"

namespace silt::project {
namespace {

// NULL, a number or boolean, or a string.
using Constant = std::variant<std::monostate, double, std::string>;

bool IsNull(const Constant& value) {
  return value.index() == 0;
}

Constant Truth(bool holds) {
  return holds ? 1.0 : 0.0;
}

std::optional<double> AsNumber(const Constant& value) {
  const auto* text = std::get_if<std::string>(&value);
  if (text == nullptr) {
    return std::get<double>(value);
  }
  if (ContainsIgnoreCase({"true", "false"}, *text)) {
    return text->size() == 4 ? 1 : 0;
  }
  double number = 0;
  const char* end = text->data() + text->size();
  return !text->empty() && std::from_chars(text->data(), end, number).ptr == end
             ? std::optional(number)
             : std::nullopt;
}

class Evaluator {
 public:
  explicit Evaluator(std::string_view condition) : reader_(condition) {}

  bool Run() {
    const Constant value = Or();
    if (!reader_.AtEnd()) {
      Refuse();
    }
    return Logical(value) == Truth(true);
  }

 private:
  [[noreturn]] void Refuse() const {
    reader_.Fail(fmt::format(
        "the condition of @IF cannot have {}. It takes variables, @is_incremental, literals, "
        "comparisons, IN, IS NULL, AND, OR and NOT. For anything else, use CASE.",
        reader_.AtEnd() ? "its end here" : Excerpt(reader_.Peek().text)));
  }

  double Number(const Constant& value) const {
    const auto number = AsNumber(value);
    if (!number) {
      reader_.Fail(fmt::format("in the condition of @IF, '{}' is no number or boolean",
                               Excerpt(std::get<std::string>(value))));
    }
    return *number;
  }

  Constant Logical(const Constant& value) const {
    return IsNull(value) ? value : Truth(Number(value) != 0);
  }

  // `decisive` is the value of one side that settles it: true for OR, and false for AND.
  Constant Combine(const Constant& a, const Constant& b, bool decisive) const {
    if (Logical(a) == Truth(decisive) || Logical(b) == Truth(decisive)) {
      return Truth(decisive);
    }
    return IsNull(a) || IsNull(b) ? Constant() : Truth(!decisive);
  }

  Constant Negate(const Constant& value) const {
    return IsNull(value) ? value : Truth(Number(value) == 0);
  }

  Constant Or() {
    Constant value = And();
    while (reader_.Accept("OR")) {
      value = Combine(value, And(), true);
    }
    return value;
  }

  Constant And() {
    Constant value = Not();
    while (reader_.Accept("AND")) {
      value = Combine(value, Not(), false);
    }
    return value;
  }

  Constant Not() {
    Descend();
    return reader_.Accept("NOT") ? Negate(Not()) : Test();
  }

  void Descend() {
    constexpr int kMostParts = 1000;
    if (++parts_ > kMostParts) {
      reader_.Fail("the condition of @IF is too long");
    }
  }

  Constant Compare(const Constant& a, const Constant& b, std::string_view wanted) const {
    if (IsNull(a) || IsNull(b)) {
      return {};
    }
    const auto order = a.index() == b.index() ? a <=> b : Number(a) <=> Number(b);
    const char found = order == 0 ? '=' : (order < 0 ? '<' : '>');
    return Truth(wanted.find(found) != std::string_view::npos);
  }

  Constant Test() {
    const Constant left = Operand();
    for (const auto& [phrase, wanted] : {std::pair("< >", "<>"),
                                         {"! =", "<>"},
                                         {"< =", "<="},
                                         {"> =", ">="},
                                         {"= =", "="},
                                         {"<", "<"},
                                         {">", ">"},
                                         {"=", "="}}) {
      if (reader_.Accept(phrase)) {
        return Compare(left, Operand(), wanted);
      }
    }
    if (reader_.Accept("IS")) {
      const bool is_negated = reader_.Accept("NOT");
      reader_.Expect("NULL");
      return Truth(IsNull(left) != is_negated);
    }
    const bool is_negated = reader_.Accept("NOT IN (");
    if (!is_negated && !reader_.Accept("IN (")) {
      return left;
    }
    Constant found = Truth(false);
    do {
      found = Combine(found, Compare(left, Operand(), "="), true);
    } while (reader_.Accept(","));
    reader_.Expect(")");
    return is_negated ? Negate(found) : found;
  }

  Constant Operand() {
    Descend();
    if (reader_.Accept("(")) {
      Constant value = Or();
      reader_.Expect(")");
      return value;
    }
    if (reader_.Accept("NULL")) {
      return {};
    }
    if (reader_.Accept("-")) {
      const Constant value = Operand();
      return IsNull(value) ? value : -Number(value);
    }
    if (reader_.Peek().kind == engine::TokenKind::kString) {
      return reader_.Next().Value();
    }
    if (reader_.Peek().kind != engine::TokenKind::kNumber &&
        !reader_.Peek().IsAny({"TRUE", "FALSE"})) {
      Refuse();
    }
    return Number(std::string(reader_.Next().text));
  }

  engine::TokenReader reader_;
  int parts_ = 0;
};

}  // namespace

bool IsTrue(std::string_view condition) {
  return Evaluator(condition).Run();
}

}  // namespace silt::project
