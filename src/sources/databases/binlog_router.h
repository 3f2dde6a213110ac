#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "sources/databases/binlog_segment.h"
#include "sources/databases/binlog_statement.h"
#include "sources/databases/binlog_table.h"

namespace silt::sources::databases {

struct FollowedTable {
  std::vector<std::string> table;  // A database and a name.
  Exclusions exclusions;
  std::vector<CascadingParent> parents;
};

// What a pass needs to know of the server.
struct BinlogServer {
  bool ignores_case = false;
  bool is_mariadb = false;
  BinlogTable::Converter convert;
  // For a table whose rows come without the names of its columns. If it is null, rows are not read.
  std::function<std::vector<DescribedColumn>(const std::vector<std::string>& table)> describe;
};

// Hands what the transactions of the binary log do to the shares of the tables that they do it to.
class BinlogRouter {
 public:
  struct RowsEvent {
    enum class Change : uint8_t { kInsert, kUpdate, kDelete };

    uint64_t table_id = 0;
    Change change = Change::kInsert;
    uint64_t column_count = 0;
    bool is_whole = true;  // Whether its rows have all columns.
    bool is_compressed = false;
    std::string_view rows;
  };

  // The segment gets a share for each of the tables, and goes on from its `to`.
  BinlogRouter(engine::Session& session, std::vector<FollowedTable> tables, BinlogServer server,
               BinlogSegment& segment);

  const BinlogServer& server() const { return server_; }
  BinlogSegment& segment() const { return segment_; }

  void TakeGtid(const std::string& source, int64_t number);
  void TakeTableMap(ByteReader body);
  void TakeRows(const RowsEvent& event);
  void TakeStatement(const BinlogStatement& statement);
  void TakeXaPrepare();
  void SpoilAll(const std::string& cause);
  void EndTransaction();

 private:
  struct Route {
    FollowedTable followed;
    bool has_begun = false;  // These two are of the transaction under way.
    bool has_rows = false;
  };
  struct Layout {
    size_t index = 0;  // Among those of the share.
    std::vector<size_t> excluded;
  };
  // What a table's id stands for.
  struct Mapped {
    std::string event;
    std::vector<std::string> name;
    size_t columns_start = 0;  // In the event.
    std::vector<size_t> followers;
    std::vector<size_t> children;
    std::optional<BinlogTable> table;
    bool is_described = false;
    std::map<size_t, Layout> layouts;  // By follower.
  };

  void Send(size_t route, BinlogNote note, std::string_view text = {});
  const BinlogTable& TableOf(Mapped& mapped, size_t route);
  bool Cascades(Mapped& mapped, size_t route, const RowsEvent& event);
  void SendRows(Mapped& mapped, size_t route, const RowsEvent& event);
  void TakeXa(const BinlogStatement& statement);

  engine::Session& session_;
  BinlogServer server_;
  BinlogSegment& segment_;
  std::vector<Route> routes_;
  std::unordered_map<uint64_t, Mapped> mapped_;
  std::map<std::vector<std::string>, std::vector<DescribedColumn>> descriptions_;
  int64_t gtid_number_ = 0;  // These two are of the transaction under way.
  std::vector<size_t> touched_;
  std::string xa_id_;
  // The XA transactions that wait for their end, each with the routes whose rows it has changed.
  std::map<std::string, std::vector<size_t>> prepared_;
  std::string line_;
  std::string note_;
};

}  // namespace silt::sources::databases
