#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "sources/databases/mysql_variables.h"

namespace silt::sources::databases {

struct BinlogEnd;

// While another session holds a table's writers back, a snapshot and the end of the log agree.
//
// Each snapshot moves the end of the run on, so two tables that keep having gaps, as by cascades,
// would never catch up with each other. One that is catching up therefore begins a snapshot for
// each of the others too, which waits for its model. Threads may share it.
class MysqlSnapshots {
 public:
  struct Request {
    const project::Address& address;
    const MysqlVariables& variables;
    std::string model;
    std::string table;  // As in SQL.
    bool is_catching_up = false;
  };

  void NoteGap(const std::string& model, const std::string& table);
  // Has `begin` begin the model's snapshots, and returns where the log stands. If one that is as of
  // `present_end` is waiting, `server` becomes that instead.
  BinlogEnd Begin(const Request& request, Mysql& server, const std::function<void()>& begin,
                  const std::function<BinlogEnd()>& present_end);

 private:
  std::mutex mutex_;                                     // It guards the tables, and is taken last.
  std::map<std::string, std::string> tables_with_gaps_;  // By model.
  std::mutex catching_up_;                               // It guards the two below.
  std::map<std::string, Mysql> waiting_;                 // By model.
  std::shared_ptr<BinlogEnd> waiting_end_;
};

}  // namespace silt::sources::databases
