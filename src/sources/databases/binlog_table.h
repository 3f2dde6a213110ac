#pragma once

#include <functional>
#include <string>
#include <vector>

#include "sources/databases/bytes.h"
#include "sources/databases/mysql_catalog.h"

namespace silt::sources::databases {

// The log has a column of a type that silt cannot read.
class UnreadableColumn : public Error {
 public:
  using Error::Error;
};

// A table as an event of MySQL's binary log describes it, which says how to read its rows.
class BinlogTable {
 public:
  // Gives text in a collation's character set as UTF-8.
  using Converter = std::function<std::string(uint64_t collation, std::string_view bytes)>;

  // `reader` stands at the count of columns in a table map event. MariaDB's optional metadata is
  // not read, since it does not tell a UUID or an address from plain bytes.
  BinlogTable(ByteReader reader, Converter convert, bool is_mariadb = false);

  // Supplies what the event lacks, if the types agree. Columns that are not described are left out.
  void Describe(const std::vector<DescribedColumn>& described);

  const Columns& columns() const { return columns_; }
  size_t field_count() const { return fields_.size(); }
  // Without them, the event lacks what is needed to read its values.
  bool has_names() const { return has_names_; }
  // Adds the fields of a row that has all columns.
  void ReadRow(ByteReader& reader, std::string& line) const;

 private:
  struct Field {
    MysqlType type;
    std::vector<std::string> labels;  // Of an ENUM or a SET.
    // For a type of MariaDB that the log has as bytes: gives its text.
    std::string (*spell)(std::string_view bytes) = nullptr;
    bool is_left_out = false;
  };

  static void ReadDetails(MysqlType& type, ByteReader& details);
  void ReadOptional(uint8_t subject, ByteReader reader);
  void ReadCollations(ByteReader reader, bool has_default, bool is_for_labels);
  void ReadValue(const Field& field, ByteReader& reader, std::string& line) const;
  std::string ReadScalar(const Field& field, ByteReader& reader) const;

  Converter convert_;
  std::vector<Field> fields_;
  Columns columns_;
  bool has_names_ = false;
};

}  // namespace silt::sources::databases
