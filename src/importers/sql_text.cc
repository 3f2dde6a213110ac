#include "importers/sql_text.h"

#include <algorithm>
#include <map>

#include "base/strings.h"
#include "engine/sql/quote.h"
#include "engine/sql/tokens.h"
#include "project/batch_macros.h"

namespace silt::importers {
namespace {

using engine::Token;
using engine::Tokenize;
using engine::TokenKind;
using engine::TokenReader;

constexpr std::string_view kReservedWords =
    " all analyse analyze and anti any array as asc asof asymmetric at authorization binary both by"
    " case cast check collate collation column concurrently constraint create cross default"
    " deferrable desc describe distinct do else end except false fetch for foreign freeze from full"
    " glob group having ilike in initially inner intersect into is isnull join lambda lateral"
    " leading left like limit natural not notnull null offset on only or order outer overlaps pivot"
    " pivot_longer pivot_wider placing positional primary qualify references returning right select"
    " semi show similar some summarize symmetric table tablesample then to trailing true union"
    " unique unpack unpivot using variadic verbose when where window with ";

std::optional<std::string> NameOfProjection(std::string_view sql) {
  std::vector<Token> tokens = Tokenize(sql);
  tokens.pop_back();
  if (tokens.empty() || !tokens.back().IsName()) {
    return std::nullopt;
  }
  const bool is_column =
      std::ranges::all_of(tokens, [](const Token& each) { return each.IsName() || each.Is("."); });
  return is_column || tokens[tokens.size() - 2].Is("AS") ? std::optional(tokens.back().Value())
                                                         : std::nullopt;
}

using CommonTables = std::map<std::string, std::optional<std::vector<std::string>>>;

std::optional<std::vector<std::string>> ColumnsOf(std::string_view query, CommonTables tables) {
  TokenReader reader(query);
  for (bool more = reader.Accept("WITH"); more; more = reader.Accept(",")) {
    const std::string name = Lower(reader.Name());
    reader.Expect("AS");
    reader.Accept("MATERIALIZED");
    auto columns = ColumnsOf(reader.Parenthesized(), tables);
    tables[name] = std::move(columns);
  }
  reader.Expect("SELECT");
  reader.Accept("DISTINCT");
  const std::string_view list = reader.Until({"FROM", "UNION", ";"});
  if (list == "*" && reader.Accept("FROM")) {
    const std::string table = Lower(reader.Name());
    const bool is_alone = reader.AtEnd() || reader.Peek().IsAny({"WHERE", "QUALIFY", "ORDER", ";"});
    return is_alone ? tables[table] : std::nullopt;
  }
  std::vector<std::string> columns;
  for (const std::string& projection : SplitAtCommas(list)) {
    const auto name = NameOfProjection(projection);
    if (!name) {
      return std::nullopt;
    }
    columns.push_back(*name);
  }
  return columns;
}

// The statement without semicolons at its end, and the comments that follow it.
std::pair<std::string, std::string> SplitOffTail(std::string_view sql) {
  sql = Trim(sql);
  std::vector<Token> tokens = Tokenize(sql);
  tokens.pop_back();
  std::string text(sql);
  for (; !tokens.empty() && tokens.back().Is(";"); tokens.pop_back()) {
    text.erase(tokens.back().offset, 1);
  }
  const size_t end = tokens.empty() ? 0 : tokens.back().end();
  return {text.substr(0, end), Trim(text.substr(end)).empty() ? "" : text.substr(end)};
}

}  // namespace

bool IsWord(std::string_view text) {
  return !text.empty() && !IsDigit(text[0]) &&
         std::ranges::all_of(text, [](char c) { return IsLetter(c) || IsDigit(c) || c == '_'; });
}

std::string SqlName(std::string_view name) {
  const bool is_reserved = kReservedWords.find(" " + Lower(name) + " ") != std::string_view::npos;
  return IsWord(name) && !is_reserved ? std::string(name) : engine::QuoteName(name);
}

std::optional<std::string> PlainColumn(std::string_view sql) {
  const std::vector<Token> tokens = Tokenize(sql);
  return tokens.size() == 2 && tokens[0].IsName() ? std::optional(tokens[0].Value()) : std::nullopt;
}

std::string Parenthesize(const std::vector<std::string>& items) {
  return "(" + Join(items, ", ") + ")";
}

std::string CommentLines(std::string_view text) {
  std::string comment;
  for (const std::string& line : Split(ReplaceAll(Trim(text), "\r", ""), '\n')) {
    comment += line.empty() ? "--\n" : "-- " + line + "\n";
  }
  return comment;
}

std::vector<std::string> SplitAtCommas(std::string_view sql) {
  std::vector<std::string> pieces;
  TokenReader reader(sql);
  while (!reader.AtEnd()) {
    if (!reader.Accept(",")) {
      pieces.emplace_back(reader.Until({","}));
    }
  }
  return pieces;
}

std::vector<std::string> ListItems(std::string_view sql) {
  TokenReader reader(sql);
  reader.Accept("ARRAY");
  if (reader.Accept("(") || reader.Accept("[")) {
    const std::string_view inside = reader.Peek().Closes() ? "" : reader.Until({});
    reader.Next();
    if (reader.AtEnd()) {
      return SplitAtCommas(inside);
    }
  }
  return {std::string(sql)};
}

std::string Branch(std::string_view sql) {
  int depth = 0;
  for (const Token& token : Tokenize(sql)) {
    depth += (token.Opens() ? 1 : 0) - (token.Closes() ? 1 : 0);
    if (depth == 0 && token.Is(",")) {
      return fmt::format("@SQL({})", sql);
    }
  }
  return std::string(sql);
}

std::string Terminated(std::string_view sql) {
  const auto [statement, tail] = SplitOffTail(sql);
  return statement + ";" + tail;
}

std::string Unterminated(std::string_view sql) {
  const auto [statement, tail] = SplitOffTail(sql);
  return statement + tail;
}

bool Mentions(std::string_view sql, std::string_view name) {
  std::vector<Token> wanted = Tokenize(name);
  wanted.pop_back();
  const auto same = [](const Token& a, const Token& b) {
    return a.IsName() == b.IsName() && EqualsIgnoreCase(a.Value(), b.Value());
  };
  const std::vector<Token> tokens = Tokenize(sql);
  return !std::ranges::search(tokens, wanted, same).empty();
}

std::optional<std::vector<std::string>> OutputColumns(std::string_view query) {
  try {
    return ColumnsOf(query, {});
  } catch (const engine::SqlError&) {
    return std::nullopt;
  }
}

bool CanFollowCommit(std::string_view statement) {
  const TokenReader reader(statement);
  return reader.Peek().IsAny(
             {"COPY", "INSERT", "UPDATE", "DELETE", "MERGE", "OPTIMIZE", "VACUUM"}) ||
         reader.Sees("CREATE TABLE") || reader.Sees("CREATE OR REPLACE TABLE") ||
         reader.Sees("DROP TABLE");
}

bool IsIntervalMacro(std::string_view name) {
  return ContainsIgnoreCase(project::BatchMacroNames(), name) &&
         project::IsIntervalMacro(Lower(name));
}

bool IsSiltMacro(std::string_view name) {
  return ContainsIgnoreCase(project::BatchMacroNames(), name) ||
         ContainsIgnoreCase({"if", "var", "sql"}, name);
}

}  // namespace silt::importers
