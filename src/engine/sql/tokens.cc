#include "engine/sql/tokens.h"

#include <algorithm>

#include "base/strings.h"

namespace silt::engine {
namespace {

bool StartsWord(char c) {
  return IsLetter(c) || c == '_' || static_cast<unsigned char>(c) >= 0x80;
}

bool ContinuesWord(char c) {
  return StartsWord(c) || IsDigit(c) || c == '$';
}

class Lexer {
 public:
  explicit Lexer(std::string_view sql) : sql_(sql) {}

  Token Next() {
    SkipBlanks();
    const size_t start = at_;
    const TokenKind kind = Scan();
    return {kind, sql_.substr(start, at_ - start), start};
  }

 private:
  char Ahead(size_t count = 0) const {
    return at_ + count < sql_.size() ? sql_[at_ + count] : '\0';
  }
  bool Sees(std::string_view text) const { return sql_.substr(at_).starts_with(text); }

  void SkipWhile(bool (*matches)(char)) {
    while (matches(Ahead())) {
      ++at_;
    }
  }

  [[noreturn]] void Unclosed(std::string_view what, size_t start) const {
    throw SqlError(fmt::format("this {} is never closed: {}", what, Excerpt(sql_.substr(start))),
                   sql_, start);
  }

  void SkipBlanks() {
    while (true) {
      SkipWhile(IsSpace);
      if (Sees("--")) {
        at_ = std::min(sql_.find_first_of("\r\n", at_), sql_.size());
      } else if (Sees("/*")) {
        SkipBlockComment();
      } else if (const size_t length = UnusualSpaceLength(sql_.substr(at_))) {
        at_ += length;
      } else {
        return;
      }
    }
  }

  void SkipBlockComment() {
    const size_t start = at_;
    int depth = 0;
    while (at_ < sql_.size()) {
      const int step = (Sees("/*") ? 1 : 0) - (Sees("*/") ? 1 : 0);
      at_ += step == 0 ? 1 : 2;
      depth += step;
      if (depth == 0) {
        return;
      }
    }
    Unclosed("comment", start);
  }

  TokenKind Quoted(TokenKind kind, bool backslash_escapes = false) {
    const size_t start = at_;
    const char quote = sql_[at_++];
    while (at_ < sql_.size()) {
      if ((Ahead() == quote && Ahead(1) == quote) || (backslash_escapes && Ahead() == '\\')) {
        at_ += 2;
      } else if (sql_[at_++] == quote) {
        return kind;
      }
    }
    Unclosed("quote", start);
  }

  bool DollarQuoted() {
    size_t length = 1;
    while (StartsWord(Ahead(length)) || (length > 1 && IsDigit(Ahead(length)))) {
      ++length;
    }
    if (Ahead(length) != '$') {
      return false;
    }
    const std::string_view tag = sql_.substr(at_, length + 1);
    const size_t close = sql_.find(tag, at_ + tag.size());
    if (close == std::string_view::npos) {
      Unclosed("quote", at_);
    }
    at_ = close + tag.size();
    return true;
  }

  TokenKind Number() {
    SkipWhile([](char c) { return IsDigit(c) || c == '_'; });
    if (Ahead() == '.') {
      ++at_;
      SkipWhile(IsDigit);
    }
    const size_t sign = Ahead(1) == '-' || Ahead(1) == '+' ? 1 : 0;
    if ((Ahead() == 'e' || Ahead() == 'E') && IsDigit(Ahead(1 + sign))) {
      at_ += 1 + sign;
      SkipWhile(IsDigit);
    }
    return TokenKind::kNumber;
  }

  TokenKind Scan() {
    const char c = Ahead();
    if (at_ == sql_.size()) {
      return TokenKind::kEnd;
    }
    if (Sees("E'") || Sees("e'")) {
      ++at_;
      return Quoted(TokenKind::kString, true);
    }
    if (StartsWithTypographicQuote(sql_.substr(at_))) {
      throw SqlError(fmt::format("here is a typographic quote, as word processors make: {}. Type ' "
                                 "around text, and \" around names.",
                                 Excerpt(sql_.substr(at_))),
                     sql_, at_);
    }
    if (StartsWord(c)) {
      while (ContinuesWord(Ahead()) && UnusualSpaceLength(sql_.substr(at_)) == 0) {
        ++at_;
      }
      return TokenKind::kWord;
    }
    if (IsDigit(c)) {
      return Number();
    }
    if (c == '\'') {
      return Quoted(TokenKind::kString);
    }
    if (c == '"' || c == '`') {
      return Quoted(c == '"' ? TokenKind::kQuotedName : TokenKind::kBacktickedName);
    }
    if (c == '$' && DollarQuoted()) {
      return TokenKind::kString;
    }
    at_ += Sees("::") || Sees(":=") || Sees("=>") ? 2 : 1;
    return TokenKind::kSymbol;
  }

  std::string_view sql_;
  size_t at_ = 0;
};

std::string Unescape(std::string_view text) {
  std::string value;
  for (size_t i = 0; i < text.size(); ++i) {
    const bool escaped = text[i] == '\\';
    i += escaped || text[i] == '\'' ? 1 : 0;
    const size_t control = escaped ? std::string_view("tnr").find(text[i]) : std::string::npos;
    value += control == std::string::npos ? text[i] : "\t\n\r"[control];
  }
  return value;
}

}  // namespace

size_t UnusualSpaceLength(std::string_view text) {
  if (text.empty() || static_cast<unsigned char>(text[0]) < 0x80) {
    return 0;
  }
  if (text.starts_with("\u00A0")) {
    return 2;
  }
  const std::string_view first = text.substr(0, 3);
  const bool is_space = (first >= "\u2000" && first <= "\u200B") || first == "\u202F" ||
                        first == "\u205F" || first == "\u2060" || first == "\u3000" ||
                        first == "\uFEFF";
  return is_space ? 3 : 0;
}

bool StartsWithTypographicQuote(std::string_view text) {
  return text.substr(0, 3) >= "\u2018" && text.substr(0, 3) <= "\u201F";
}

int SqlError::line() const {
  return LineAt(sql_, offset_.value_or(0));
}

std::optional<int> SqlError::LineIn(std::string_view part, std::string_view placeholder) const {
  const size_t start =
      offset_ ? sql_.rfind(part.substr(0, part.find(placeholder)), *offset_) : std::string::npos;
  if (start == std::string::npos) {
    // Only a piece of `part` may have gone into the SQL, so the rest of the fault's line is sought.
    const size_t found =
        offset_
            ? part.find(sql_.substr(*offset_, sql_.find_first_of("\n),", *offset_ + 1) - *offset_))
            : start;
    return found == std::string::npos ? std::nullopt : std::optional(LineAt(part, found));
  }
  const int within = line() - LineAt(sql_, start) + 1;
  return within <= LineAt(part, part.size()) ? std::optional(within) : std::nullopt;
}

int LineAt(std::string_view text, size_t offset) {
  return 1 + static_cast<int>(std::ranges::count(text.substr(0, offset), '\n'));
}

bool Token::Is(std::string_view word) const {
  return (kind == TokenKind::kWord || kind == TokenKind::kSymbol) && EqualsIgnoreCase(text, word);
}

bool Token::IsAny(std::initializer_list<std::string_view> words) const {
  return std::ranges::any_of(words, [&](std::string_view word) { return Is(word); });
}

std::string Token::Value() const {
  if (kind == TokenKind::kWord || kind > TokenKind::kString) {
    return std::string(text);
  }
  if (text.front() == '$') {
    const size_t tag_length = text.find('$', 1) + 1;
    return std::string(text.substr(tag_length, text.size() - (2 * tag_length)));
  }
  if (IsLetter(text.front())) {
    return Unescape(text.substr(2, text.size() - 3));
  }
  return ReplaceAll(text.substr(1, text.size() - 2), std::string(2, text[0]), text.substr(0, 1));
}

std::vector<Token> Tokenize(std::string_view sql) {
  Lexer lexer(sql);
  std::vector<Token> tokens = {lexer.Next()};
  while (tokens.back().kind != TokenKind::kEnd) {
    tokens.push_back(lexer.Next());
  }
  return tokens;
}

std::vector<std::string_view> SplitStatements(std::string_view sql) {
  std::vector<std::string_view> statements;
  std::optional<size_t> start;
  size_t end = 0;
  for (const Token& token : Tokenize(sql)) {
    if (token.kind != TokenKind::kEnd && !token.Is(";")) {
      start = start.value_or(token.offset);
      end = token.end();
    } else if (start) {
      statements.push_back(sql.substr(*start, end - *start));
      start.reset();
    }
  }
  return statements;
}

const Token& TokenReader::Peek(size_t ahead) const {
  return tokens_[std::min(next_ + ahead, tokens_.size() - 1)];
}

const Token& TokenReader::Previous() const {
  return next_ == 0 ? tokens_.back() : tokens_[next_ - 1];
}

const Token& TokenReader::Next() {
  const Token& token = Peek();
  next_ += AtEnd() ? 0 : 1;
  return token;
}

bool TokenReader::Sees(std::string_view phrase) const {
  for (size_t ahead = 0; !phrase.empty(); ++ahead) {
    const size_t length = std::min(phrase.find(' '), phrase.size());
    if (!Peek(ahead).Is(phrase.substr(0, length))) {
      return false;
    }
    phrase.remove_prefix(std::min(length + 1, phrase.size()));
  }
  return true;
}

bool TokenReader::Accept(std::string_view phrase) {
  if (!Sees(phrase)) {
    return false;
  }
  next_ += 1 + std::ranges::count(phrase, ' ');
  return true;
}

void TokenReader::Expect(std::string_view phrase) {
  if (!Accept(phrase)) {
    FailExpecting(phrase);
  }
}

void TokenReader::ExpectEnd() const {
  if (!AtEnd()) {
    FailExpecting("the end of the statement");
  }
}

std::string TokenReader::Name() {
  if (!Peek().IsName()) {
    FailExpecting("a name");
  }
  return Next().Value();
}

std::vector<std::string> TokenReader::DottedName() {
  std::vector<std::string> parts = {Name()};
  while (Accept(".")) {
    parts.push_back(Name());
  }
  return parts;
}

std::vector<std::string> TokenReader::NameList() {
  Expect("(");
  std::vector<std::string> names = {Name()};
  while (Accept(",")) {
    names.push_back(Name());
  }
  Expect(")");
  return names;
}

std::string_view TokenReader::Until(std::initializer_list<std::string_view> stops) {
  const size_t first = next_;
  int brackets = 0;
  int cases = 0;
  for (; !AtEnd(); Next()) {
    const Token& token = Peek();
    // A keyword after a dot is a column, and the FROM of IS DISTINCT FROM starts no clause.
    const bool is_keyword =
        token.kind != TokenKind::kWord ||
        !(Previous().Is(".") || (token.Is("FROM") && Previous().Is("DISTINCT")));
    if (brackets == 0 && is_keyword) {
      const auto is_next = [&](std::string_view stop) { return Sees(stop); };
      if (token.Closes() || (cases == 0 && std::ranges::any_of(stops, is_next))) {
        break;
      }
      cases = std::max(0, cases + (token.Is("CASE") ? 1 : 0) - (token.Is("END") ? 1 : 0));
    }
    brackets += (token.Opens() ? 1 : 0) - (token.Closes() ? 1 : 0);
  }
  if (next_ == first || brackets > 0) {
    FailExpecting(brackets > 0 ? "a closing bracket" : "an expression");
  }
  return sql_.substr(tokens_[first].offset, Previous().end() - tokens_[first].offset);
}

std::string_view TokenReader::Parenthesized() {
  Expect("(");
  const std::string_view inside = Until({});
  Expect(")");
  return inside;
}

void TokenReader::Fail(std::string_view message) const {
  throw SqlError(message, sql_, Peek().offset);
}

void TokenReader::FailExpecting(std::string_view expected) const {
  Fail(fmt::format("expected {}, but found {}", expected,
                   AtEnd() ? "the end" : Excerpt(Peek().text)));
}

}  // namespace silt::engine
