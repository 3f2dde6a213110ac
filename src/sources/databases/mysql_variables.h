#pragma once

#include <map>
#include <string>
#include <vector>

#include "sources/databases/mysql.h"

namespace silt::sources::databases {

// The global variables of a MySQL or MariaDB server that bear on its binary log.
class MysqlVariables {
 public:
  explicit MysqlVariables(Mysql& server);

  // Empty if the server has none of this name.
  std::string Of(const std::string& name) const;
  bool is_mariadb() const { return Of("version").find("MariaDB") != std::string::npos; }
  bool ignores_case() const { return Of("lower_case_table_names") != "0"; }
  // It tells the server from the others of its replication.
  std::string identity() const;
  // For a SharedLog.
  std::string PlaceText(const std::string& file, uint64_t offset) const;

  // Whether it is MySQL 8 or MariaDB 10.5, or later.
  bool HasUsableLog() const { return values_.contains("binlog_row_metadata"); }
  // The statements that CDC needs run.
  std::vector<std::string> FixesForLog() const;

 private:
  std::map<std::string, std::string> values_;
};

}  // namespace silt::sources::databases
