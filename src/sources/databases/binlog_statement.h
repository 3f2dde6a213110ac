#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace silt::sources::databases {

// A statement that MySQL's binary log holds as text, and what it does to one table.
class BinlogStatement {
 public:
  // `database` is the session's. `table` is a database and a name.
  BinlogStatement(std::string_view sql, std::string_view database,
                  const std::vector<std::string>& table, bool ignores_case);

  // Keywords are in lower case.
  bool Is(size_t index, std::string_view keyword) const;
  bool Has(std::string_view keyword) const;
  const std::string& verb() const { return words_[0]; }

  bool Truncates() const { return Is(0, "truncate") && !mentions_.empty(); }
  // Whether it may have changed the table's rows, for which the log then has no events.
  bool ChangesRows() const;

 private:
  bool AltersRows() const;

  std::vector<std::string> words_;
  std::vector<size_t> mentions_;  // Where the table's name starts.
  bool names_database_ = false;
};

}  // namespace silt::sources::databases
