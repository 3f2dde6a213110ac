#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

// Splits SQL into tokens, for the statements and headers that DuckDB's parser does not know.
namespace silt::engine {

// SQL that is malformed or that DuckDB refused.
class SqlError : public Error {
 public:
  SqlError(std::string_view message, std::string_view sql, std::optional<size_t> offset)
      : Error("{}", message), sql_(sql), offset_(offset) {}

  // Within the SQL that failed.
  int line() const;
  // The line of `part` on which the fault lies, if `part` is in the SQL that failed and holds the
  // fault. That SQL may have other text in place of `placeholder`.
  std::optional<int> LineIn(std::string_view part, std::string_view placeholder = "\n") const;

 private:
  std::string sql_;
  std::optional<size_t> offset_;
};

// The length in bytes of a no-break space or its kin at the start of the text, or 0. SQL takes one
// for a blank.
size_t UnusualSpaceLength(std::string_view text);
bool StartsWithTypographicQuote(std::string_view text);

// Counts from 1.
int LineAt(std::string_view text, size_t offset);

enum class TokenKind : uint8_t {
  kWord,
  kQuotedName,      // "name"
  kBacktickedName,  // `name`
  kString,
  kNumber,
  kSymbol,  // One character, or one of :: := =>
  kEnd,
};

struct Token {
  TokenKind kind = TokenKind::kEnd;
  std::string_view text;  // As written.
  size_t offset = 0;

  size_t end() const { return offset + text.size(); }
  // Whether it is this keyword, in any letter case, or this symbol.
  bool Is(std::string_view word) const;
  bool IsAny(std::initializer_list<std::string_view> words) const;
  bool IsName() const { return kind <= TokenKind::kBacktickedName; }
  bool Opens() const { return IsAny({"(", "[", "{"}); }
  bool Closes() const { return IsAny({")", "]", "}"}); }
  // A name or string without its quotes.
  std::string Value() const;
};

// Leaves out comments, and ends with a kEnd token. The tokens point into `sql`.
std::vector<Token> Tokenize(std::string_view sql);

// The statements of `sql`, without their semicolons, and without those that are empty.
std::vector<std::string_view> SplitStatements(std::string_view sql);

// Reads tokens from left to right. Its errors are SqlErrors at the current token.
class TokenReader {
 public:
  explicit TokenReader(std::string_view sql) : sql_(sql), tokens_(Tokenize(sql)) {}

  std::string_view sql() const { return sql_; }
  const Token& Peek(size_t ahead = 0) const;
  // The token last taken.
  const Token& Previous() const;
  const Token& Next();
  bool AtEnd() const { return Peek().kind == TokenKind::kEnd; }

  // `phrase` is keywords and symbols separated by spaces.
  bool Sees(std::string_view phrase) const;
  bool Accept(std::string_view phrase);
  void Expect(std::string_view phrase);
  void ExpectEnd() const;

  std::string Name();
  // name.name...
  std::vector<std::string> DottedName();
  // (name, ...)
  std::vector<std::string> NameList();
  // The text up to the end, an unmatched closing bracket, or the first of `stops` that stands
  // outside brackets and CASE. Throws if that is empty.
  std::string_view Until(std::initializer_list<std::string_view> stops);
  // The text inside the parentheses that come next.
  std::string_view Parenthesized();

  [[noreturn]] void Fail(std::string_view message) const;
  [[noreturn]] void FailExpecting(std::string_view expected) const;

 private:
  std::string_view sql_;
  std::vector<Token> tokens_;
  size_t next_ = 0;
};

}  // namespace silt::engine
