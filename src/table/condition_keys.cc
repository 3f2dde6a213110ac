#include "table/condition_keys.h"

#include <span>

#include "base/strings.h"
#include "engine/sql/quote.h"
#include "engine/sql/tokens.h"

namespace silt::table {
namespace {

using engine::Token;
using engine::TokenKind;
using Tokens = std::span<const Token>;

Tokens WithoutEnd(const std::vector<Token>& tokens) {
  return {tokens.begin(), tokens.end() - 1};
}

std::string_view TextOfTokens(Tokens tokens) {
  return {tokens.front().text.begin(), tokens.back().text.end()};
}

bool IsQuery(Tokens tokens) {
  return !tokens.empty() && tokens[0].IsAny({"SELECT", "FROM", "WITH", "VALUES"});
}

// What stands between the parentheses, if one pair encloses all of the tokens.
std::optional<Tokens> Inside(Tokens tokens) {
  int depth = 0;
  for (const Token& token : tokens) {
    depth += static_cast<int>(token.Opens()) - static_cast<int>(token.Closes());
    if (depth == 0) {
      const bool encloses = tokens[0].Is("(") && &token == &tokens.back() && tokens.size() > 2;
      return encloses ? std::optional(tokens.subspan(1, tokens.size() - 2)) : std::nullopt;
    }
  }
  return std::nullopt;
}

// The parts that must each hold for the whole to hold.
std::vector<Tokens> Conjuncts(Tokens tokens) {
  while (const auto inside = Inside(tokens)) {
    tokens = *inside;
  }
  if (IsQuery(tokens)) {
    return {};
  }
  std::vector<Tokens> parts;
  int depth = 0;
  int open_betweens = 0;
  size_t start = 0;
  for (size_t i = 0; i < tokens.size(); ++i) {
    const Token& token = tokens[i];
    const bool is_field = i > 0 && tokens[i - 1].Is(".");
    depth += static_cast<int>(token.Opens() || (token.Is("CASE") && !is_field)) -
             static_cast<int>(token.Closes() || (token.Is("END") && !is_field));
    if (depth < 0 || (depth == 0 && token.Is("OR"))) {
      return {};
    }
    if (depth == 0 && token.Is("BETWEEN")) {
      ++open_betweens;
    } else if (depth == 0 && token.Is("AND") && open_betweens > 0) {
      --open_betweens;
    } else if (depth == 0 && token.Is("AND")) {
      std::ranges::copy(Conjuncts(tokens.subspan(start, i - start)), std::back_inserter(parts));
      start = i + 1;
    }
  }
  if (start == 0) {
    return {tokens};
  }
  std::ranges::copy(Conjuncts(tokens.subspan(start)), std::back_inserter(parts));
  return parts;
}

// The column that the tokens name, as `column` or `alias.column`.
const schema::Field* NamedColumn(Tokens tokens, const schema::Schema& schema,
                                 const std::string& alias) {
  if (tokens.size() == 3 && tokens[0].IsName() && EqualsIgnoreCase(tokens[0].Value(), alias) &&
      tokens[1].Is(".")) {
    tokens = tokens.subspan(2);
  } else if (tokens.size() == 1 && tokens[0].IsAny({"TRUE", "FALSE", "NULL"})) {
    return nullptr;
  }
  return tokens.size() == 1 && tokens[0].IsName() ? schema::FindField(schema, tokens[0].Value())
                                                  : nullptr;
}

// What stands before and after the first run of these words.
std::optional<std::pair<Tokens, Tokens>> Around(Tokens tokens,
                                                std::initializer_list<std::string_view> words) {
  const auto found = std::ranges::search(
      tokens, words, [](const Token& token, std::string_view word) { return token.Is(word); });
  if (found.empty()) {
    return std::nullopt;
  }
  return std::pair(Tokens(tokens.begin(), found.begin()), Tokens(found.end(), tokens.end()));
}

// Both ways round.
std::vector<std::pair<Tokens, Tokens>> EqualSides(Tokens conjunct) {
  auto sides = Around(conjunct, {"="});
  sides = sides ? sides : Around(conjunct, {"IS", "NOT", "DISTINCT", "FROM"});
  if (!sides) {
    return {};
  }
  return {*sides, {sides->second, sides->first}};
}

bool AreConstants(Tokens tokens) {
  return !tokens.empty() && std::ranges::all_of(tokens, [](const Token& token) {
    return token.kind == TokenKind::kString || token.kind == TokenKind::kNumber ||
           token.IsAny({",", "-"});
  });
}

// Returns whether the conjunct is `column IN (...)` with constants, or with a query that stands
// alone.
bool TakeKeysOfIn(engine::Session& session, Tokens conjunct, const schema::Schema& schema,
                  const std::string& alias, KeyedCondition& keyed) {
  const auto sides = Around(conjunct, {"IN"});
  const schema::Field* column = sides ? NamedColumn(sides->first, schema, alias) : nullptr;
  const auto list = column != nullptr ? Inside(sides->second) : std::nullopt;
  if (!list || !(IsQuery(*list) || AreConstants(*list))) {
    return false;
  }
  const std::string text(TextOfTokens(*list));
  const std::string query = IsQuery(*list) ? text : "SELECT unnest([" + text + "])";
  try {
    if (session.Describe(query).size() != 1) {
      return false;
    }
    keyed.keys = session.Materialize("FROM " + engine::Enclose(query), &keyed.lookup.wanted_count);
  } catch (const engine::SqlError&) {
    return false;  // It refers to the table's row, or the statement will report its fault.
  }
  keyed.lookup.keys = {column->name};
  keyed.lookup.wanted = "FROM " + keyed.keys.sql();
  if (IsQuery(*list)) {
    // Run again, it might give other rows.
    keyed.condition.replace(list->front().offset, text.size(), keyed.lookup.wanted);
  }
  return true;
}

}  // namespace

std::optional<std::vector<std::string>> ColumnsReadBy(const schema::Schema& schema,
                                                      const std::string& alias,
                                                      const std::vector<std::string>& expressions) {
  std::vector<std::string> columns;
  for (const std::string& expression : expressions) {
    const std::vector<Token> tokens = engine::Tokenize(expression);
    for (size_t i = 0; i + 1 < tokens.size(); ++i) {
      const std::string name = tokens[i].IsName() ? tokens[i].Value() : "";
      const bool is_row = !name.empty() && EqualsIgnoreCase(name, alias) && !tokens[i + 1].Is(".");
      if (is_row || tokens[i].IsAny({"*", "#", "COLUMNS"}) || EqualsIgnoreCase(name, "_metadata")) {
        return std::nullopt;
      }
      if (const schema::Field* column = schema::FindField(schema, name)) {
        columns.push_back(column->name);
      }
    }
  }
  return columns;
}

std::vector<std::pair<std::string, std::string>> JoinKeys(const std::string& condition,
                                                          const schema::Schema& target,
                                                          const std::string& target_alias,
                                                          const schema::Schema& source,
                                                          const std::string& source_alias) {
  const std::vector<Token> tokens = engine::Tokenize(condition);
  std::vector<std::pair<std::string, std::string>> keys;
  for (const Tokens conjunct : Conjuncts(WithoutEnd(tokens))) {
    for (const auto& [ours, theirs] : EqualSides(conjunct)) {
      const schema::Field* stored = NamedColumn(ours, target, target_alias);
      const schema::Field* given = NamedColumn(theirs, source, source_alias);
      if (stored != nullptr && given != nullptr) {
        keys.emplace_back(stored->name, given->name);
      }
    }
  }
  return keys;
}

KeyedCondition FindKeys(engine::Session& session, const schema::Schema& schema,
                        const std::string& alias, const std::string& condition) {
  KeyedCondition keyed{.condition = condition, .lookup = {.wanted_count = 1, .recurs = false}};
  const std::vector<Token> tokens = engine::Tokenize(condition);
  const std::vector<Tokens> conjuncts = Conjuncts(WithoutEnd(tokens));
  // A subquery is likelier to give keys than a list beside it.
  std::vector<Tokens> by_promise = conjuncts;
  std::ranges::stable_partition(by_promise, [](Tokens conjunct) {
    return std::ranges::any_of(conjunct, [](const Token& token) { return token.Is("FROM"); });
  });
  if (std::ranges::none_of(by_promise, [&](Tokens conjunct) {
        return TakeKeysOfIn(session, conjunct, schema, alias, keyed);
      })) {
    std::vector<std::string> constants;
    for (const Tokens conjunct : conjuncts) {
      for (const auto& [ours, theirs] : EqualSides(conjunct)) {
        const schema::Field* column = NamedColumn(ours, schema, alias);
        if (column != nullptr && AreConstants(theirs) && !Around(theirs, {","})) {
          keyed.lookup.keys.push_back(column->name);
          constants.emplace_back(TextOfTokens(theirs));
        }
      }
    }
    keyed.lookup.wanted = "SELECT " + Join(constants, ", ");
  }
  keyed.lookup.columns = ColumnsReadBy(schema, alias, {keyed.condition});
  return keyed;
}

}  // namespace silt::table
