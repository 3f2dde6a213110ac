#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "sources/databases/binlog_statement.h"
#include "sources/databases/binlog_table.h"
#include "sources/databases/change_log.h"

namespace silt::sources::databases {

// A table whose changes a foreign key carries on to the one that is followed, without logging that.
struct CascadingParent {
  // A database and a name. The name is empty for any table of the database.
  std::vector<std::string> table;
  bool on_delete = false;
  std::vector<std::string> on_update_of;
};

// Turns the events of MySQL's binary log into one table's change rows.
class BinlogDecoder {
 public:
  // `table` is a database and a name.
  BinlogDecoder(std::vector<std::string> table, bool ignores_case, BinlogTable::Converter convert,
                std::vector<CascadingParent> parents = {})
      : name_(std::move(table)),
        ignores_case_(ignores_case),
        convert_(std::move(convert)),
        parents_(std::move(parents)) {}

  // Moves `position` if the event ends a transaction or a file. Throws LogLost.
  void Decode(std::string_view event, Json& position, ChangeBuffer& changes);
  bool is_in_transaction() const { return is_in_transaction_; }
  // Must end each batch.
  void EndBatch(ChangeBuffer& changes) const;

 private:
  enum class RowChange : uint8_t { kInsert, kUpdate, kDelete };

  // Returns whether the event ends a transaction, is one, or lies outside of any.
  bool ReadEvent(uint8_t type, bool is_ignorable, ByteReader& reader, ChangeBuffer& changes);
  void ReadTableMap(ByteReader& reader);
  void ReadRows(uint8_t type, ByteReader& reader, ChangeBuffer& changes);
  bool Cascades(uint64_t table_id, RowChange change, bool is_whole, ByteReader rows) const;
  bool ReadStatement(ByteReader& reader, ChangeBuffer& changes);
  void ReadXa(const BinlogStatement& statement, ChangeBuffer& changes);

  std::vector<std::string> name_;
  bool ignores_case_;
  BinlogTable::Converter convert_;
  std::vector<CascadingParent> parents_;
  bool has_checksums_ = false;
  bool is_in_transaction_ = false;
  bool has_rows_in_transaction_ = false;
  std::optional<uint64_t> table_id_;
  std::string table_map_;
  std::optional<BinlogTable> table_;
  // For the ids of parents in this transaction: their names, and the rest of their table map.
  std::map<uint64_t, std::pair<std::vector<std::string>, std::string>> parent_maps_;
  std::string xa_id_;
  // The XA transactions that wait for their end, and whether each has changed the table.
  std::map<std::string, bool> prepared_;
  std::string line_;
};

}  // namespace silt::sources::databases
