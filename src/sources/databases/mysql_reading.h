#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "sources/databases/binlog_router.h"
#include "sources/databases/mysql_snapshots.h"

namespace silt::sources::databases {

// The end of a server's log at some moment.
struct BinlogEnd {
  BinlogPlace place;
  // With gtid_mode = ON. All of them lie before the place, but those of the last moment may lack.
  std::optional<GtidSet> gtids;
  // The databases that alone are logged, and those that are not.
  std::string only_databases;
  std::string ignored_databases;

  static BinlogEnd Read(Mysql& server, const MysqlVariables& variables);
};

// What the models of one run share of a MySQL or MariaDB server: where they stop, and the passes
// over its log. A model that starts before all others reads the part that is missing, so the server
// sends each part once.
class MysqlReading {
 public:
  // The model that calls.
  struct Caller {
    const LogRequest& request;
    Mysql& server;
    const MysqlVariables& variables;
    const std::vector<std::string>& table;  // As the server spells it.
  };

  MysqlSnapshots& snapshots() { return snapshots_; }
  // Returns the end. The first model to ask sets it, and a snapshot moves it on.
  BinlogEnd AgreeOnEnd(const Caller& caller, const BinlogEnd& own, bool is_snapshot);
  // After a restore or a RESET, the same names stand for other files, which have other times.
  uint64_t FileTime(const Caller& caller, const BinlogPlace& place);
  // Has at least the caller's transactions between the two places. If they cannot be trusted, it
  // gives a gap instead.
  std::optional<BinlogReplay> Replay(const Caller& caller, const BinlogPlace& from,
                                     const BinlogPlace& to, std::optional<GtidSet> applied,
                                     std::optional<Gap>& gap);

 private:
  // Segments that follow each other, with a share for each of the tables.
  struct Stretch {
    std::vector<FollowedTable> tables;
    BinlogSegments segments;
    // For each table, a change of its definition that lies beyond the segments.
    std::vector<std::optional<BinlogPlace>> redefined_later;
  };

  static Stretch StretchFor(const Caller& caller, const std::vector<LogMember>& members);
  static void Cover(const Caller& caller, const BinlogPlace& from, const BinlogPlace& to,
                    Stretch& stretch);

  MysqlSnapshots snapshots_;

  std::mutex end_mutex_;  // It guards the three below.
  std::string server_;
  BinlogEnd end_;
  std::map<std::string, uint64_t> file_times_;

  std::mutex stretch_mutex_;
  std::string stretch_server_;
  Stretch stretch_;
};

}  // namespace silt::sources::databases
