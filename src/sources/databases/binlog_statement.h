#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace silt::sources::databases {

// A statement that MySQL's binary log holds as text, and what it does to one table.
class BinlogStatement {
 public:
  struct Context {
    std::string_view database;  // The session's.
    // Whether the server ignores letter case in the names of databases and tables.
    bool ignores_case = false;
    uint64_t sql_mode = 0;
  };
  enum class Effect : uint8_t { kNone, kTruncates, kUnknown };

  BinlogStatement(std::string_view sql, const Context& context);

  // Keywords are in lower case.
  bool Is(size_t index, std::string_view keyword) const;
  bool Has(std::string_view keyword) const;
  bool EndsIn(std::string_view first, std::string_view second) const {
    return Is(words_.size() - 3, first) && Is(words_.size() - 2, second);
  }
  const std::string& verb() const { return words_[0].text; }
  // The words from this one on, as of an XA transaction's id.
  std::string From(size_t index) const;

  // It is kNone only where the statement is known to leave the table's rows alone. `table` is a
  // database and a name.
  Effect EffectOn(const std::vector<std::string>& table) const;
  // Whether the table's columns may not be the same afterwards.
  bool MayRedefine(const std::vector<std::string>& table) const;

  struct Word {
    std::string text;
    enum class Form : uint8_t { kPlain, kName, kString } form = Form::kPlain;
  };

 private:
  bool IsAny(size_t index, std::initializer_list<std::string_view> keywords) const;
  bool IsSameName(std::string_view a, std::string_view b) const;
  bool NamesAt(size_t index, const std::vector<std::string>& table) const;
  bool Names(const std::vector<std::string>& table) const;
  bool MayAlter(const std::vector<std::string>& table, bool counts_new_columns) const;
  bool IsHarmlessClause(size_t start, size_t end, bool counts_new_columns) const;

  std::vector<Word> words_;  // The last is empty.
  std::string database_;
  bool ignores_case_;
};

}  // namespace silt::sources::databases
