// The binary log of MySQL or MariaDB, read as a replica reads it. The server keeps nothing for its
// readers.
//
// A position is a place in one server's log. With gtid_mode = ON it also has `gtids`, among which
// are all of the table's transactions that have been applied, and none of its others. By those the
// model finds its way in another server's log. It `is_moved` for as long as some of them may lie
// ahead.

#include "base/strings.h"
#include "base/units.h"
#include "sources/databases/mysql_reading.h"

namespace silt::sources::databases {
namespace {

constexpr const char* kLogWasReset = "the server has gone back, or its binary log was reset";

BinlogPlace PlaceOf(const Json& position) {
  return {position.at("file"), position.at("offset")};
}

std::optional<GtidSet> GtidsOf(const Json& position) {
  return position.contains("gtids") ? std::optional(GtidSet(position["gtids"].get<std::string>()))
                                    : std::nullopt;
}

class MysqlLog final : public ChangeLog {
 public:
  MysqlLog(const LogRequest& request, Mysql& server)
      : request_(request), server_(server), variables_(server) {
    CheckServer();
    // Before the table is described, so that the description is no older than any change that is
    // read.
    server_end_ = BinlogEnd::Read(server_, variables_);
    end_ = reading().AgreeOnEnd(caller(), server_end_, false);
    if (end_.place > server_end_.place) {
      server_end_ = BinlogEnd::Read(server_, variables_);
      // It is still beyond the server's only if that has gone back.
      end_ = end_.place > server_end_.place ? server_end_ : end_;
    }
    origin_ = server_.DescribeTable(request.member.table);
    why_unlogged_ = WhyUnlogged();
  }

  const Origin& origin() const override { return origin_; }
  std::optional<std::string> why_unlogged() const override { return why_unlogged_; }
  bool is_caught_up() const override { return is_caught_up_; }

  std::optional<Gap> Check(const Json& marks) override {
    const Json& position = marks.at("position");
    const std::optional<GtidSet> gtids = GtidsOf(position);
    if (IsElsewhere(position) &&
        (!gtids || !server_end_.gtids || !gtids->SharesSource(*server_end_.gtids))) {
      throw LogLost(fmt::format(
          "{} leads to another server than it did{}.", request_.address.name,
          gtids || variables_.is_mariadb() ? "" : ", which only gtid_mode = ON would allow"));
    }
    if (position.at("table") != Json(origin_.table)) {
      return Gap{"the model followed another table", true};
    }
    if (IsElsewhere(position)) {
      return server_end_.gtids->Has(*gtids)
                 ? std::nullopt
                 : std::optional(Gap{"the new server lacks transactions that were read", true});
    }
    // A server that is restored goes on in a new file.
    const auto is_short = [&](const engine::Row& file) {
      return position["file"] == *file[0] && position["offset"] > std::stoull(*file[1]);
    };
    if (PlaceOf(position) > server_end_.place ||
        (position["file"] != server_end_.place.file &&
         std::ranges::any_of(server_.Query("SHOW BINARY LOGS"), is_short))) {
      return Gap{kLogWasReset, true};
    }
    return std::nullopt;
  }

  Json BeginSnapshot(std::vector<std::shared_ptr<Client>>& helpers) override {
    replay_.reset();
    is_caught_up_ = false;
    if (why_unlogged_) {
      server_.BeginSnapshot();
      origin_ = server_.DescribeTable(origin_.table);
      return Json::object();
    }
    std::vector<std::shared_ptr<Client>> idle = std::exchange(helpers, {});
    const auto begin = [&] {
      server_.BeginSnapshot();
      // It holds off DDL until the snapshot ends.
      server_.Query("SELECT 1 FROM " + origin_.sql + " LIMIT 0");
      helpers = std::move(idle);
      for (const std::shared_ptr<Client>& helper : helpers) {
        helper->BeginSnapshot();
        helper->DescribeTable(origin_.table);
      }
    };
    const std::string& model = request_.member.model;
    server_end_ = end_ = reading().snapshots().Begin(
        {request_.address, variables_, model, origin_.sql, request_.shared->IsBehind(model)},
        server_, begin, [this] { return reading().AgreeOnEnd(caller(), end_, false); });
    origin_ = server_.DescribeTable(origin_.table);
    reading().AgreeOnEnd(caller(), end_, true);
    Json position = {{"server", variables_.identity()}, {"table", origin_.table}};
    MoveTo(end_.place, end_.gtids, position);
    return position;
  }

  void Read(Json& position, ChangeBuffer& changes) override {
    try {
      ReadBatch(position, changes);
      if (changes.gap) {
        reading().snapshots().NoteGap(request_.member.model, origin_.sql);
      }
    } catch (const MysqlError& error) {
      constexpr unsigned kCannotReadLog = 1236;
      if (error.number == kCannotReadLog) {
        FailOnPurge(fmt::format("from {} on was purged or reset ({})", PlaceOf(position).file,
                                error.what()));
      }
      throw;
    }
  }

  int64_t LagBytes(const Json& position) override {
    const BinlogPlace place = IsElsewhere(position) ? FindStart(position) : PlaceOf(position);
    auto bytes = -static_cast<int64_t>(place.offset);
    for (const engine::Row& file : server_.Query("SHOW BINARY LOGS")) {
      bytes += BinlogPlace{*file[0], place.offset} >= place ? std::stoll(*file[1]) : 0;
    }
    return std::max<int64_t>(bytes, 0);
  }

  // The position must leave a file before that is purged.
  bool SkipIdle(const Json& committed, const Json& reached) override {
    return !IsElsewhere(committed) && committed.at("file") == reached.at("file") &&
           committed.contains("gtids") == reached.contains("gtids") &&
           PlaceOf(reached).offset < PlaceOf(committed).offset + (16 * kMebibyte);
  }

  void Close() override {
    if (!why_unlogged_) {
      request_.shared->NoteStop(request_.member.model,
                                variables_.PlaceText(end_.place.file, end_.place.offset));
    }
  }

 private:
  MysqlReading& reading() const { return request_.shared->Reading<MysqlReading>(); }
  MysqlReading::Caller caller() const { return {request_, server_, variables_, origin_.table}; }
  bool IsElsewhere(const Json& position) const {
    return position.at("server") != variables_.identity();
  }

  [[noreturn]] static void FailOnPurge(std::string_view what) {
    throw LogLost(fmt::format(
        "the binary log {}. Raise binlog_expire_logs_seconds, or run more often.", what));
  }

  void MoveTo(const BinlogPlace& place, const std::optional<GtidSet>& gtids, Json& position) const {
    position.update({{"file", place.file},
                     {"offset", place.offset},
                     {"file_time", reading().FileTime(caller(), place)}});
    position.erase("gtids");
    if (gtids) {
      position["gtids"] = gtids->Text();
    }
  }

  // For a position on another server: the start of the last file before which all has been read.
  BinlogPlace FindStart(const Json& position) const {
    const GtidSet gtids = GtidsOf(position).value();
    const std::vector<engine::Row> files = server_.Query("SHOW BINARY LOGS");
    if (gtids.Has(GtidSet(*server_.Query("SELECT @@global.gtid_purged")[0][0]))) {
      for (const engine::Row& file : std::views::reverse(files)) {
        for (const engine::Row& event : server_.Query(
                 fmt::format("SHOW BINLOG EVENTS IN {} LIMIT 2", Mysql::Literal(*file[0])))) {
          if (event.at(2) == "Previous_gtids" && gtids.Has(GtidSet(event.at(5).value_or("")))) {
            return {*file[0], std::stoull(*event[1])};
          }
        }
      }
    }
    FailOnPurge("of the new server no longer has all transactions that are yet to be read");
  }

  void Start(Json& position, ChangeBuffer& changes) {
    if (IsElsewhere(position)) {
      MoveTo(FindStart(position), GtidsOf(position), position);
      position.update({{"server", variables_.identity()}, {"is_moved", true}});
    }
    const BinlogPlace start = PlaceOf(position);
    if (const uint64_t time = reading().FileTime(caller(), start);
        position.value("file_time", time) != time) {
      return changes.Spoil(kLogWasReset);
    }
    const bool is_moved = position.contains("is_moved");
    if (start < end_.place) {
      replay_ = reading().Replay(caller(), start, end_.place,
                                 is_moved ? GtidsOf(position) : std::nullopt, changes.gap);
    }
  }

  void ReadBatch(Json& position, ChangeBuffer& changes) {
    if (!replay_) {
      Start(position, changes);
    }
    const BinlogPlace reached = replay_ ? replay_->Read(end_.place, changes) : PlaceOf(position);
    if (changes.is_spoiled()) {
      replay_.reset();
      return;
    }
    is_caught_up_ = reached >= end_.place;
    std::optional<GtidSet> gtids = GtidsOf(position);
    if (gtids && (!end_.gtids || (replay_ && !replay_->AddGtids(*gtids)))) {
      gtids.reset();
    }
    if (is_caught_up_ && end_.gtids) {
      gtids = gtids.value_or(GtidSet());
      if (replay_) {
        replay_->AddGtids(*gtids);
      }
      if (end_.gtids->Has(*gtids)) {
        position.erase("is_moved");
      }
      gtids->Add(*end_.gtids);
    }
    MoveTo(reached, gtids, position);
  }

  void CheckServer() const {
    if (!variables_.HasUsableLog()) {
      throw Error(
          "CDC needs MySQL 8 or later, or MariaDB 10.5 or later, and {} is older. Use source TABLE "
          "or SNAPSHOT.",
          request_.address.name);
    }
    std::vector<std::string> fixes;
    if (variables_.Of("log_bin") != "ON") {
      fixes.emplace_back("start it with --log-bin");
    }
    for (const std::string& statement : variables_.FixesForLog()) {
      fixes.push_back("run " + statement);
    }
    if (!fixes.empty()) {
      throw Error("the server of {} is not set up for CDC: {}.", request_.address.name,
                  Join(fixes, ", and "));
    }
  }

  std::optional<std::string> WhyUnlogged() {
    const engine::Row table =
        server_
            .Query("SELECT table_type, engine FROM information_schema.tables WHERE " +
                   Mysql::IsTable(origin_.table))
            .at(0);
    if (table[0] == "SYSTEM VERSIONED") {
      return "it is system-versioned, so its log has its history too.";
    }
    if (table[0] != "BASE TABLE" && request_.member.is_replica) {
      return "it is a view.";
    }
    if (table[0] != "BASE TABLE") {
      throw Error("{} is a view, so it has no log of its own. Use source TABLE or SNAPSHOT.",
                  origin_.name);
    }
    // The others keep their rows elsewhere, or have no snapshot that matches a place in the log.
    if (!ContainsIgnoreCase({"InnoDB", "ROCKSDB"}, table[1].value_or(""))) {
      return fmt::format("its engine is {}, and not InnoDB.", table[1].value_or("unknown"));
    }
    const auto lists_it = [&](const std::string& list) {
      const std::vector<std::string> names = Split(list, ',');
      return variables_.ignores_case() ? ContainsIgnoreCase(names, origin_.table[0])
                                       : std::ranges::count(names, origin_.table[0]) > 0;
    };
    if (server_end_.only_databases.empty() ? lists_it(server_end_.ignored_databases)
                                           : !lists_it(server_end_.only_databases)) {
      return "binlog-do-db or binlog-ignore-db keeps its database out of the log.";
    }
    if ((variables_.Of("log_replica_updates") == "OFF" ||
         variables_.Of("log_slave_updates") == "OFF") &&
        IsReplica()) {
      return fmt::format(
          "the server is a replica that does not log its updates. Start it with --log-{}-updates.",
          variables_.is_mariadb() ? "slave" : "replica");
    }
    return std::nullopt;
  }

  // MariaDB shows the state of its replication only to those with a further right. Any user may see
  // whether it has ever applied a transaction of another server.
  bool IsReplica() const {
    return variables_.is_mariadb()
               ? server_.Query("SELECT @@global.gtid_slave_pos")[0][0] != "" && MayStillReplicate()
               : !server_.QueryEither("SHOW REPLICA STATUS", "SHOW SLAVE STATUS").empty();
  }

  bool MayStillReplicate() const {
    try {
      return !server_.Query("SHOW ALL SLAVES STATUS").empty();
    } catch (const MysqlError&) {
      return true;
    }
  }

  LogRequest request_;
  Mysql& server_;
  MysqlVariables variables_;
  BinlogEnd server_end_;
  BinlogEnd end_;  // Where the model stops.
  Origin origin_;
  std::optional<std::string> why_unlogged_;
  std::optional<BinlogReplay> replay_;
  bool is_caught_up_ = false;
};

}  // namespace

std::unique_ptr<ChangeLog> OpenMysqlLog(const LogRequest& request, Client& server) {
  return std::make_unique<MysqlLog>(request, dynamic_cast<Mysql&>(server));
}

}  // namespace silt::sources::databases
