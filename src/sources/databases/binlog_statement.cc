#include "sources/databases/binlog_statement.h"

#include "base/strings.h"

namespace silt::sources::databases {
namespace {

using Word = BinlogStatement::Word;

bool IsInBareName(char c) {
  return IsLetter(c) || IsDigit(c) || c == '_' || c == '$' || static_cast<unsigned char>(c) > 127;
}

// `sql` starts with the quote.
std::string TakeQuoted(std::string_view& sql, bool has_escapes) {
  const char quote = sql[0];
  std::string text;
  size_t i = 1;
  for (; i < sql.size(); ++i) {
    const bool is_doubled = sql[i] == quote && i + 1 < sql.size() && sql[i + 1] == quote;
    if (is_doubled || (has_escapes && sql[i] == '\\' && i + 1 < sql.size())) {
      ++i;
    } else if (sql[i] == quote) {
      break;
    }
    text.push_back(sql[i]);
  }
  sql.remove_prefix(std::min(i + 1, sql.size()));
  return text;
}

// The server runs what stands in a comment that starts with /*! or /*M!, and logs one that it has
// passed over without the mark.
std::vector<Word> WordsOf(std::string_view sql, uint64_t sql_mode) {
  constexpr uint64_t kAnsiQuotes = 1U << 2U;
  constexpr uint64_t kNoBackslashEscapes = 1U << 20U;
  const auto skip_past = [&](std::string_view end, size_t from) {
    sql.remove_prefix(std::min(std::min(sql.find(end, from), sql.size()) + end.size(), sql.size()));
  };
  std::vector<Word> words;
  bool is_in_versioned = false;
  while (!sql.empty()) {
    const char c = sql[0];
    if (c == '#' ||
        (sql.starts_with("--") && (sql.size() == 2 || (sql[2] >= 0 && sql[2] <= ' ')))) {
      skip_past("\n", 0);
    } else if (sql.starts_with("/*!") || sql.starts_with("/*M!")) {
      sql.remove_prefix(sql[2] == 'M' ? 1 : 0);
      const size_t digits = std::min(sql.find_first_not_of("0123456789", 3), sql.size()) - 3;
      sql.remove_prefix(3 + (digits < 5 ? 0 : std::min<size_t>(digits, 6)));
      is_in_versioned = true;
    } else if (sql.starts_with("/*") || (is_in_versioned && sql.starts_with("*/"))) {
      is_in_versioned = is_in_versioned && c == '/';
      skip_past("*/", c == '/' ? 2 : 0);
    } else if (c == '`' || (c == '"' && (sql_mode & kAnsiQuotes) != 0)) {
      words.push_back({TakeQuoted(sql, false), Word::Form::kName});
    } else if (c == '\'' || c == '"') {
      words.push_back(
          {TakeQuoted(sql, (sql_mode & kNoBackslashEscapes) == 0), Word::Form::kString});
    } else {
      const size_t length =
          std::max<size_t>(std::ranges::find_if_not(sql, IsInBareName) - sql.begin(), 1);
      if (!IsSpace(c)) {
        words.push_back({std::string(sql.substr(0, length))});
      }
      sql.remove_prefix(length);
    }
  }
  words.emplace_back();
  return words;
}

}  // namespace

BinlogStatement::BinlogStatement(std::string_view sql, const Context& context)
    : words_(WordsOf(sql, context.sql_mode)),
      database_(context.database),
      ignores_case_(context.ignores_case) {}

bool BinlogStatement::Is(size_t index, std::string_view keyword) const {
  return index < words_.size() && words_[index].form == Word::Form::kPlain &&
         EqualsIgnoreCase(words_[index].text, keyword);
}

bool BinlogStatement::IsAny(size_t index, std::initializer_list<std::string_view> keywords) const {
  return std::ranges::any_of(keywords, [&](std::string_view word) { return Is(index, word); });
}

bool BinlogStatement::Has(std::string_view keyword) const {
  return std::ranges::any_of(std::views::iota(size_t{0}, words_.size()),
                             [&](size_t i) { return Is(i, keyword); });
}

std::string BinlogStatement::From(size_t index) const {
  std::string text;
  for (const Word& word : words_ | std::views::drop(index)) {
    text += word.text;
  }
  return text;
}

bool BinlogStatement::IsSameName(std::string_view a, std::string_view b) const {
  return ignores_case_ ? EqualsIgnoreCase(a, b) : a == b;
}

bool BinlogStatement::NamesAt(size_t index, const std::vector<std::string>& table) const {
  if (index + 1 >= words_.size() || words_[index].form == Word::Form::kString ||
      Is(index - 1, ".")) {
    return false;
  }
  const bool is_qualified = Is(index + 1, ".");
  return IsSameName(is_qualified ? words_[index].text : database_, table[0]) &&
         IsSameName(words_[is_qualified ? index + 2 : index].text, table[1]);
}

bool BinlogStatement::Names(const std::vector<std::string>& table) const {
  return std::ranges::any_of(std::views::iota(size_t{1}, words_.size()),
                             [&](size_t i) { return NamesAt(i, table); });
}

BinlogStatement::Effect BinlogStatement::EffectOn(const std::vector<std::string>& table) const {
  const auto unknown_if = [](bool may_change) {
    return may_change ? Effect::kUnknown : Effect::kNone;
  };
  const bool names_database = std::ranges::any_of(words_, [&](const Word& word) {
    return word.form != Word::Form::kString && IsSameName(word.text, table[0]);
  });
  // Such a name may be in the client's character set, or in another letter case.
  const bool has_foreign_name =
      std::ranges::any_of(table[0] + table[1], [](char c) { return c < 0; }) &&
      std::ranges::any_of(words_, [](const Word& word) {
        return word.form != Word::Form::kString &&
               std::ranges::any_of(word.text, [](char c) { return c < 0; });
      });
  // These forms are MariaDB's.
  if ((Is(0, "create") && Is(1, "or") && IsAny(3, {"table", "database", "schema"})) ||
      (Is(0, "alter") && (IsAny(1, {"online", "ignore"}) || (Is(1, "table") && Is(2, "if"))))) {
    return unknown_if(Names(table) || has_foreign_name ||
                      (names_database && IsAny(3, {"database", "schema"})));
  }
  // A table that takes the name can be created only after a statement that has freed it.
  if (IsAny(0, {"begin", "commit", "rollback", "savepoint", "release", "xa", "create", "grant",
                "revoke", "flush", "analyze", "optimize"}) ||
      (Is(0, "set") && IsAny(1, {"password", "default"}))) {
    return Effect::kNone;
  }
  if (Is(0, "truncate")) {
    return NamesAt(Is(1, "table") ? 2 : 1, table) ? Effect::kTruncates
                                                  : unknown_if(has_foreign_name);
  }
  if (IsAny(0, {"drop", "rename", "repair", "alter"})) {
    if (Is(0, "drop") && IsAny(1, {"database", "schema"})) {
      return unknown_if(names_database || has_foreign_name);
    }
    if (!IsAny(1, {"table", "tables"}) && !Is(0, "repair")) {
      return Effect::kNone;
    }
    return unknown_if((has_foreign_name && !Names(table)) ||
                      (Is(0, "alter") ? MayAlter(table, false) : Names(table)));
  }
  // It may reach the table through a view, a trigger or a function.
  return unknown_if(names_database || has_foreign_name || IsSameName(database_, table[0]));
}

bool BinlogStatement::MayRedefine(const std::vector<std::string>& table) const {
  return IsAny(0, {"alter", "create", "drop", "rename", "set"}) &&
         (EffectOn(table) == Effect::kUnknown ||
          (Is(0, "alter") && Is(1, "table") && MayAlter(table, true)));
}

bool BinlogStatement::MayAlter(const std::vector<std::string>& table,
                               bool counts_new_columns) const {
  if (!NamesAt(2, table)) {
    return Names(table) && (Has("rename") || Has("exchange") || Has("convert"));
  }
  int depth = 0;
  size_t start = Is(3, ".") ? 5 : 3;
  for (size_t i = start; i < words_.size(); ++i) {
    depth += (Is(i, "(") ? 1 : 0) - (Is(i, ")") ? 1 : 0);
    if (i + 1 == words_.size() || (depth == 0 && Is(i, ","))) {
      if (!IsHarmlessClause(start, i, counts_new_columns)) {
        return true;
      }
      start = i + 1;
    }
  }
  return false;
}

// Indexes, constraints, options and columns that start as NULL leave the rows as they are. A
// foreign key that is dropped may have cascaded before.
bool BinlogStatement::IsHarmlessClause(size_t start, size_t end, bool counts_new_columns) const {
  const auto has = [&](const auto& test) {
    return std::ranges::any_of(std::views::iota(start, end), test);
  };
  const auto has_any = [&](std::initializer_list<std::string_view> keywords) {
    return has([&](size_t i) { return IsAny(i, keywords); });
  };
  if (Is(start, "add")) {
    if (IsAny(start + 1, {"index", "key", "unique", "fulltext", "spatial", "constraint", "foreign",
                          "check", "partition"})) {
      return !has_any({"primary"});
    }
    return !counts_new_columns &&
           !has_any({"not", "auto_increment", "serial", "as", "primary", "key", "update"}) &&
           !has([&](size_t i) { return Is(i, "default") && !Is(i + 1, "null"); });
  }
  if (IsAny(start, {"drop", "rename"})) {
    return IsAny(start + 1, {"index", "key", "check"});
  }
  // Rows whose value is in none of the new lists are dropped.
  if (Is(start, "reorganize")) {
    return !has_any({"in", "default"});
  }
  const auto names_other_engine = [&](size_t i) {
    const size_t name = std::min(i + (Is(i + 1, "=") ? 2 : 1), end);
    return Is(i, "engine") && !EqualsIgnoreCase(words_[name].text, "innodb");
  };
  return IsAny(start, {"alter",
                       "algorithm",
                       "lock",
                       "force",
                       "comment",
                       "auto_increment",
                       "engine",
                       "row_format",
                       "key_block_size",
                       "stats_persistent",
                       "stats_auto_recalc",
                       "stats_sample_pages",
                       "enable",
                       "disable",
                       "default",
                       "character",
                       "charset",
                       "collate",
                       "analyze",
                       "optimize",
                       "rebuild",

                       "coalesce",
                       "partition",
                       "remove"}) &&
         !has(names_other_engine);
}

}  // namespace silt::sources::databases
