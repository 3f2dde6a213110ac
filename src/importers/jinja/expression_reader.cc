#include <algorithm>
#include <array>
#include <charconv>

#include "base/strings.h"
#include "importers/jinja/syntax.h"
#include "importers/sql_text.h"

namespace silt::importers::jinja {
namespace {

using Kind = Node::Kind;

constexpr int kDeepestExpression = 40;
constexpr size_t kNotLevel = 2;
constexpr size_t kComparisonLevel = 3;
// From the loosest binding to the tightest.
constexpr std::array<std::string_view, 8> kOperators = {
    " or ", " and ", "", " == != < <= > >= in ", " + - ", " ~ ", " * / // % ", " ** "};

// Each of these reads from the start of `text`, and gives the length taken.
size_t ScanString(std::string_view text, Value& literal) {
  std::string value;
  size_t at = 1;
  for (; at < text.size() && text[at] != text[0]; ++at) {
    const size_t escape = text[at] == '\\' && at + 1 < text.size()
                              ? std::string_view("ntr\\'\"").find(text[at + 1])
                              : std::string::npos;
    value += escape == std::string::npos ? text[at] : "\n\t\r\\'\""[escape];
    at += escape == std::string::npos ? 0 : 1;
  }
  literal = Value::Text(value);
  return std::min(at + 1, text.size());
}

size_t ScanNumber(std::string_view text, Value& literal) {
  const size_t digits = std::min(text.find_first_not_of("0123456789_"), text.size());
  double real = 0;
  const size_t length =
      std::from_chars(text.data(), text.data() + text.size(), real).ptr - text.data();
  const auto integer = ParseInteger(ReplaceAll(text.substr(0, digits), "_", ""));
  const bool is_float = !integer || (length > digits && text[length - 1] != '.');
  literal = is_float ? Value::Float(real) : Value::Integer(*integer);
  return is_float ? length : digits;
}

size_t ScanWord(std::string_view text, Value& literal) {
  if (text[0] == '\'' || text[0] == '"') {
    return ScanString(text, literal);
  }
  if (IsDigit(text[0])) {
    return ScanNumber(text, literal);
  }
  size_t length = 0;
  while (length < text.size() && IsWord(text.substr(0, length + 1))) {
    ++length;
  }
  const bool is_pair = ContainsIgnoreCase({"==", "!=", "<=", ">=", "//", "**"}, text.substr(0, 2));
  return std::max<size_t>(length, is_pair ? 2 : 1);
}

}  // namespace

ExpressionReader::ExpressionReader(std::string_view text, std::string_view closer, Place start)
    : start_(std::move(start)) {
  int line = start_.line;
  int braces = 0;
  while (length_ < text.size()) {
    const std::string_view rest = text.substr(length_);
    const size_t sign = rest[0] == '-' || rest[0] == '+' ? 1 : 0;
    if (braces == 0 && rest.substr(sign).starts_with(closer)) {
      trims_after_ = rest[0] == '-';
      length_ += sign + closer.size();
      words_.push_back({.line = line});
      return;
    }
    Value literal;
    const std::string_view word = rest.substr(0, ScanWord(rest, literal));
    if (!IsSpace(word[0])) {
      words_.push_back({std::string(word), literal, line});
    }
    braces += (word == "{" ? 1 : 0) - (word == "}" ? 1 : 0);
    line += static_cast<int>(std::ranges::count(word, '\n'));
    length_ += word.size();
  }
  throw Unconvertible(start_, "this Jinja tag is never closed", "Mend the template");
}

void ExpressionReader::Fail(std::string_view problem) const {
  throw Unconvertible({start_.file, words_[next_].line}, std::string(problem), "Mend the template");
}

bool ExpressionReader::Sees(std::string_view word, size_t ahead) const {
  return words_[std::min(next_ + ahead, words_.size() - 1)].text == word;
}

bool ExpressionReader::Accept(std::string_view word) {
  const bool sees = Sees(word);
  next_ += sees ? 1 : 0;
  return sees;
}

void ExpressionReader::Expect(std::string_view word) {
  if (!Accept(word)) {
    Fail(fmt::format("Jinja expects {} here", word));
  }
}

void ExpressionReader::ExpectEnd() const {
  if (!AtEnd()) {
    Fail(fmt::format("Jinja expects the end of the tag, not {}", Excerpt(words_[next_].text)));
  }
}

std::string ExpressionReader::Name() {
  if (!IsWord(words_[next_].text)) {
    Fail(fmt::format("Jinja expects a name or value, not {}",
                     AtEnd() ? "the end of the tag" : Excerpt(words_[next_].text)));
  }
  return words_[next_++].text;
}

Node ExpressionReader::Make(Kind kind, std::string text, std::vector<Node> children) const {
  const int line = children.empty() ? words_[next_ == 0 ? 0 : next_ - 1].line : children[0].line;
  return {kind, line, std::move(text), std::move(children)};
}

Node ExpressionReader::Expression() {
  Node node = Condition();
  while (Accept("if")) {
    Node condition = Condition();
    Node otherwise = Accept("else") ? Expression() : Make(Kind::kLiteral);
    node = Make(Kind::kChoice, "", {std::move(condition), std::move(node), std::move(otherwise)});
  }
  return node;
}

Node ExpressionReader::Tuple() {
  Node first = Expression();
  if (!Sees(",")) {
    return first;
  }
  Node tuple = Make(Kind::kList, "tuple", {std::move(first)});
  while (Accept(",") && !AtEnd() && !Sees(")")) {
    tuple.children.push_back(Expression());
  }
  return tuple;
}

Node ExpressionReader::Target() {
  Node targets = Make(Kind::kList);
  do {
    if (Accept("(")) {
      targets.children.push_back(Target());
      Expect(")");
      continue;
    }
    Node name = Make(Kind::kName, Name());
    targets.children.push_back(Accept(".") ? Make(Kind::kAttribute, Name(), {name}) : name);
  } while (Accept(","));
  return targets.children.size() == 1 ? targets.children[0] : targets;
}

Node ExpressionReader::Binary(size_t level) {
  if (level == kOperators.size()) {
    return Unary(true);
  }
  if (level == kNotLevel) {
    return Accept("not") ? Make(Kind::kUnary, "not", {Binary(level)}) : Binary(level + 1);
  }
  Node node = Binary(level + 1);
  for (std::optional<Node> middle; true;) {
    const bool is_negated = level == kComparisonLevel && Sees("in", 1) && Accept("not");
    const std::string word = words_[next_].text;
    if (kOperators.at(level).find(" " + word + " ") == std::string_view::npos) {
      return node;
    }
    ++next_;
    Node right = Binary(level + 1);
    Node step = Make(Kind::kBinary, word, {middle.value_or(node), right});
    step = is_negated ? Make(Kind::kUnary, "not", {step}) : step;
    // a < b < c means a < b and b < c.
    node = middle ? Make(Kind::kBinary, "and", {node, step}) : step;
    if (level == kComparisonLevel) {
      middle = right;
    }
  }
}

Node ExpressionReader::Unary(bool takes_filters) {
  if (++depth_ > kDeepestExpression) {
    Fail("this expression is nested too deeply");
  }
  const std::string sign = words_[next_].text;
  Node node = Accept("-") || Accept("+") ? Make(Kind::kUnary, sign, {Unary(false)}) : Primary();
  while (true) {
    if (Accept(".")) {
      node = words_[next_].literal.IsNumber() ? Make(Kind::kIndex, "", {node, Primary()})
                                              : Make(Kind::kAttribute, Name(), {node});
    } else if (Accept("[")) {
      node = Subscript(node);
    } else if (Sees("(")) {
      node = Make(Kind::kCall, "", {node});
      ReadArguments(node);
    } else if (takes_filters && Accept("|")) {
      node = Filters(node);
    } else if (takes_filters && Accept("is")) {
      node = Test(node);
    } else {
      --depth_;
      return node;
    }
  }
}

Node ExpressionReader::Primary() {
  if (Accept("[")) {
    return Brackets(Kind::kList, "]");
  }
  if (Accept("{")) {
    return Brackets(Kind::kMap, "}");
  }
  if (Accept("(")) {
    Node node = Sees(")") ? Make(Kind::kList, "tuple") : Tuple();
    Expect(")");
    return node;
  }
  Node node = Make(Kind::kLiteral);
  if (!words_[next_].literal.IsAbsent()) {
    node.value = words_[next_++].literal;
    while (node.value.IsText() && words_[next_].literal.IsText()) {
      node.value.text += words_[next_++].literal.text;
    }
  } else if (Accept("true") || Accept("True")) {
    node.value = Value::Bool(true);
  } else if (Accept("false") || Accept("False")) {
    node.value = Value::Bool(false);
  } else if (Accept("none") || Accept("None")) {
    node.value = Value::None();
  } else {
    node = Make(Kind::kName, Name());
  }
  return node;
}

Node ExpressionReader::Brackets(Kind kind, std::string_view closer) {
  Node node = Make(kind);
  while (!Accept(closer)) {
    node.children.push_back(Expression());
    if (kind == Kind::kMap) {
      Expect(":");
      node.children.push_back(Expression());
    }
    if (!Sees(closer)) {
      Expect(",");
    }
  }
  return node;
}

Node ExpressionReader::Subscript(Node object) {
  Node node = Make(Kind::kIndex, "", {std::move(object)});
  do {
    node.children.push_back(Sees(":") || Sees("]") ? Make(Kind::kLiteral) : Expression());
  } while (Accept(":"));
  Expect("]");
  if (node.children.size() > 2) {
    node.kind = Kind::kSlice;
    node.children.resize(4);
  }
  return node;
}

Node ExpressionReader::Filters(Node subject) {
  do {
    subject = Make(Kind::kFilter, Name(), {subject});
    if (Sees("(")) {
      ReadArguments(subject);
    }
  } while (Accept("|"));
  return subject;
}

Node ExpressionReader::Test(Node subject) {
  const bool is_negated = Accept("not");
  Node test = Make(Kind::kTest, Name(), {std::move(subject)});
  const Word& word = words_[next_];
  if (Sees("(")) {
    ReadArguments(test);
  } else if (!word.literal.IsAbsent() || Sees("[") ||
             (IsWord(word.text) && !ContainsIgnoreCase({"and", "or", "if", "else"}, word.text))) {
    test.children.push_back(Unary(false));
  }
  return is_negated ? Make(Kind::kUnary, "not", {test}) : test;
}

void ExpressionReader::ReadArguments(Node& call) {
  Expect("(");
  while (!Accept(")")) {
    std::string name;
    if (Accept("*") || Accept("**")) {
      name = words_[next_ - 1].text;
    } else if (Sees("=", 1)) {
      name = Name();
      ++next_;
    }
    call.children.push_back(name.empty() ? Expression() : Make(Kind::kNamed, name, {Expression()}));
    if (!Sees(")")) {
      Expect(",");
    }
  }
}

}  // namespace silt::importers::jinja
