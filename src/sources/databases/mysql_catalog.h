#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "sources/databases/mysql.h"

// What the server's catalog says of a table that its binary log does not. A table is a database and
// a name.
namespace silt::sources::databases {

struct DescribedColumn {
  size_t place = 0;  // From 0.
  std::string name;
  std::string type;  // Such as "varchar".
  bool is_unsigned = false;
  uint64_t collation = MysqlType::kBinaryCollation;  // One of its character set.
  // Those of an ENUM or a SET, in UTF-8. Nothing if the catalog cannot spell them.
  std::optional<std::vector<std::string>> labels;
};

// Those that the user may see.
std::vector<DescribedColumn> DescribeColumns(Mysql& server, const std::vector<std::string>& table);

// A table whose changes a foreign key carries on to the one that is followed, without logging that.
struct CascadingParent {
  std::vector<std::string> table;  // The name is empty for any table of the database.
  bool on_delete = false;
  std::vector<std::string> on_update_of;
};

// Before MySQL 9.6, and in MariaDB, InnoDB carries out cascades by itself. Each database is asked
// about once.
class ForeignKeys {
 public:
  explicit ForeignKeys(Mysql& server) : server_(server) {}

  // The parents of those parents too.
  std::vector<CascadingParent> ParentsOf(const std::vector<std::string>& table);

 private:
  struct Reference {
    std::string constraint;
    CascadingParent parent;
    std::string column;
    bool on_update = false;
  };
  struct Table {
    std::vector<Reference> references;
    // Whether the user may see all of its definition, once that has been asked.
    std::optional<bool> is_seen_whole;
  };

  const Table& Find(const std::vector<std::string>& name);
  bool ReadRules(const std::vector<std::string>& name, std::vector<Reference>& references);

  Mysql& server_;
  std::map<std::string, std::map<std::string, Table>> by_database_;  // And then by table.
};

}  // namespace silt::sources::databases
