#include "sources/databases/binlog_statement.h"

#include "base/strings.h"
#include "engine/tokens.h"

namespace silt::sources::databases {
namespace {

// Without quotes, comments and the contents of strings.
std::vector<std::string> WordsOf(std::string_view sql) {
  std::vector<std::string> words;
  try {
    for (const engine::Token& token : engine::Tokenize(sql)) {
      words.emplace_back(token.kind == engine::TokenKind::kString ? "'" : token.Value());
    }
  } catch (const engine::SqlError&) {
    words = Split(ReplaceAll(sql, "`", ""), ' ');
  }
  words.emplace_back();
  return words;
}

}  // namespace

BinlogStatement::BinlogStatement(std::string_view sql, std::string_view database,
                                 const std::vector<std::string>& table, bool ignores_case)
    : words_(WordsOf(sql)) {
  const auto is_same = [&](std::string_view a, std::string_view b) {
    return ignores_case ? EqualsIgnoreCase(a, b) : a == b;
  };
  for (size_t i = 1; i < words_.size(); ++i) {
    const bool is_qualified = i > 1 && words_[i - 1] == ".";
    if (is_same(words_[i], table[1]) &&
        is_same(is_qualified ? words_[i - 2] : database, table[0])) {
      mentions_.push_back(is_qualified ? i - 2 : i);
    }
    names_database_ |= is_same(words_[i], table[0]);
  }
}

bool BinlogStatement::Is(size_t index, std::string_view keyword) const {
  return index < words_.size() && EqualsIgnoreCase(words_[index], keyword);
}

bool BinlogStatement::Has(std::string_view keyword) const {
  return ContainsIgnoreCase(words_, keyword);
}

bool BinlogStatement::ChangesRows() const {
  if (Is(0, "drop") && (Is(1, "database") || Is(1, "schema"))) {
    return names_database_;
  }
  if (mentions_.empty()) {
    return false;
  }
  if (Is(0, "alter")) {
    return mentions_[0] == 2 ? AltersRows() : Has("rename") || Has("exchange");
  }
  return ContainsIgnoreCase({"insert", "update", "delete", "replace", "rename"}, verb()) ||
         (Is(0, "drop") && Is(1, "table"));
}

// Indexes, constraints, options and columns that start as NULL leave the rows as they are.
bool BinlogStatement::AltersRows() const {
  const std::vector<std::string> harmless = {"index",      "key",   "primary", "foreign",
                                             "constraint", "check", "default", "null"};
  for (size_t i = 3; i + 1 < words_.size(); ++i) {
    const bool is_telling =
        ContainsIgnoreCase({"rename", "drop"}, words_[i]) || (Is(i, "default") && Has("add"));
    if (is_telling && !ContainsIgnoreCase(harmless, words_[i + 1])) {
      return true;
    }
    if (ContainsIgnoreCase({"modify", "change", "convert", "tablespace", "truncate", "exchange"},
                           words_[i]) ||
        (Is(i, "not") && Is(i + 1, "null"))) {
      return true;
    }
  }
  return false;
}

}  // namespace silt::sources::databases
