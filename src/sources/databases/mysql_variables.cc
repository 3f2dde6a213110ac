#include "sources/databases/mysql_variables.h"

namespace silt::sources::databases {

MysqlVariables::MysqlVariables(Mysql& server) {
  for (const engine::Row& row :
       server.Query("SHOW GLOBAL VARIABLES WHERE variable_name LIKE 'binlog%' OR variable_name IN "
                    "('log_bin', 'server_uuid', 'server_id', 'version', 'gtid_mode', "
                    "'lower_case_table_names', 'log_slave_updates', 'log_replica_updates', "
                    "'innodb_native_foreign_keys')")) {
    values_[*row[0]] = row[1].value_or("");
  }
}

std::string MysqlVariables::Of(const std::string& name) const {
  const auto found = values_.find(name);
  return found != values_.end() ? found->second : "";
}

std::string MysqlVariables::identity() const {
  return is_mariadb() ? "MariaDB " + Of("server_id") : Of("server_uuid");
}

std::string MysqlVariables::PlaceText(const std::string& file, uint64_t offset) const {
  return fmt::format("{}/{}/{}", identity(), file, offset);
}

std::vector<std::string> MysqlVariables::FixesForLog() const {
  std::vector<std::string> statements;
  for (const auto& [name, wanted] : {std::pair("binlog_format", "ROW"),
                                     {"binlog_row_image", "FULL"},
                                     {"binlog_row_value_options", ""}}) {
    if (Of(name) != wanted) {
      statements.push_back(
          is_mariadb()
              ? fmt::format("SET GLOBAL {} = '{}' /* and put that in my.cnf */", name, wanted)
              : fmt::format("SET PERSIST {} = '{}'", name, wanted));
    }
  }
  return statements;
}

}  // namespace silt::sources::databases
