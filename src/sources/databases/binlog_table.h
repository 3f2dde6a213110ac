#pragma once

#include <functional>
#include <string>
#include <vector>

#include "sources/databases/bytes.h"
#include "sources/databases/mysql.h"

namespace silt::sources::databases {

// A table as an event of MySQL's binary log describes it, which says how to read its rows.
class BinlogTable {
 public:
  // Gives text in a collation's character set as UTF-8.
  using Converter = std::function<std::string(uint64_t collation, std::string_view bytes)>;

  // `reader` stands at the count of columns in a table map event.
  BinlogTable(ByteReader reader, Converter convert);

  const Columns& columns() const { return columns_; }
  // Without them, the event lacks what is needed to read its values.
  bool has_names() const { return has_names_; }
  // Adds the fields of a row that has all columns.
  void ReadRow(ByteReader& reader, std::string& line) const;

 private:
  struct Field {
    MysqlType type;
    std::vector<std::string> labels;  // Of an ENUM or a SET.
  };

  static void ReadDetails(MysqlType& type, ByteReader& details);
  void ReadOptional(uint8_t subject, ByteReader reader);
  void ReadCollations(ByteReader reader, bool has_default, bool is_for_labels);
  std::string ReadScalar(const Field& field, ByteReader& reader) const;

  Converter convert_;
  std::vector<Field> fields_;
  Columns columns_;
  bool has_names_ = false;
};

}  // namespace silt::sources::databases
