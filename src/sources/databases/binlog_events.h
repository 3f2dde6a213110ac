#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "sources/databases/binlog_table.h"
#include "sources/databases/change_log.h"

namespace silt::sources::databases {

// Turns the events of MySQL's binary log into one table's change rows.
class BinlogDecoder {
 public:
  // `table` is a database and a name.
  BinlogDecoder(std::vector<std::string> table, bool ignores_case, BinlogTable::Converter convert)
      : name_(std::move(table)), ignores_case_(ignores_case), convert_(std::move(convert)) {}

  // Moves `position` if the event ends a transaction or a file. Throws LogLost.
  void Decode(std::string_view event, Json& position, ChangeBuffer& changes);
  bool is_in_transaction() const { return is_in_transaction_; }

 private:
  void ReadTableMap(ByteReader& reader);
  void ReadRows(uint8_t type, ByteReader& reader, ChangeBuffer& changes);
  // Returns whether it ends a transaction, or is one.
  bool ReadStatement(ByteReader& reader, ChangeBuffer& changes);

  std::vector<std::string> name_;
  bool ignores_case_;
  BinlogTable::Converter convert_;
  bool has_checksums_ = false;
  bool is_in_transaction_ = false;
  bool has_rows_in_transaction_ = false;
  std::optional<uint64_t> table_id_;
  std::string table_map_;
  std::optional<BinlogTable> table_;
  std::string line_;
};

}  // namespace silt::sources::databases
