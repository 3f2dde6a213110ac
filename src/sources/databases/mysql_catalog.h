#pragma once

#include <map>
#include <optional>
#include <set>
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
  ForeignKeys(Mysql& server, bool is_mariadb) : server_(server), is_mariadb_(is_mariadb) {}

  // The parents of those parents too.
  std::vector<CascadingParent> ParentsOf(const std::vector<std::string>& table);

 private:
  struct Reference {
    std::string constraint;
    CascadingParent parent;
    std::string column;
    bool on_update = false;
  };
  using References = std::vector<Reference>;

  // Null if the user may not see the table.
  const References* ReferencesOf(const std::vector<std::string>& table);
  bool ReadRules(const std::vector<std::string>& table, References& references);

  Mysql& server_;
  bool is_mariadb_;
  std::map<std::string, std::map<std::string, References>> by_database_;  // And then by table.
  std::set<std::vector<std::string>> with_rules_;
};

}  // namespace silt::sources::databases
