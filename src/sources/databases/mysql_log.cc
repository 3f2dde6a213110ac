// MySQL's binary log of rows, read as a replica reads it. The server keeps nothing for its readers.

#include "base/strings.h"
#include "base/units.h"
#include "sources/databases/binlog_events.h"
#include "sources/databases/mysql_charsets.h"

namespace silt::sources::databases {
namespace {

// It sorts as the positions do. The number that ends a file's name may gain a digit.
std::tuple<size_t, std::string, uint64_t> PlaceOf(const Json& position) {
  const std::string file = position.at("file");
  return {file.size(), file, position.at("offset")};
}

// The statements have new names from some version on.
std::vector<engine::Row> QueryEither(Mysql& server, const char* newer, const char* older) {
  constexpr unsigned kSyntaxError = 1064;
  try {
    return server.Query(newer);
  } catch (const MysqlError& error) {
    if (error.number != kSyntaxError) {
      throw;
    }
    return server.Query(older);
  }
}

// Its file and offset, and the databases that alone are logged, and that are not.
engine::Row EndOfLog(Mysql& server) {
  return QueryEither(server, "SHOW BINARY LOG STATUS", "SHOW MASTER STATUS").at(0);
}

// Where the models of a run stop.
class CommonEnd {
 public:
  // The first model to ask sets it, and a snapshot moves it on.
  Json Agree(SharedLog& log, const Json& own, bool is_snapshot) {
    const std::scoped_lock lock(mutex_);
    if (end_.is_null() || (is_snapshot && PlaceOf(own) > PlaceOf(end_))) {
      end_ = own;
      log.SetEnd(ToText(end_));
    }
    return end_;
  }

 private:
  std::mutex mutex_;
  Json end_;
};

class MysqlLog final : public ChangeLog {
 public:
  MysqlLog(const LogRequest& request, Mysql& server)
      : request_(request), server_(server), charsets_(server_) {
    CheckServer();
    // Before the table is described, so that the description is no older than any change that is
    // read.
    const engine::Row end = EndOfLog(server_);
    server_end_ = {{"file", *end[0]}, {"offset", std::stoull(*end[1])}};
    end_ = common_end().Agree(*request_.shared, server_end_, false);
    // It is beyond the server's only if that has gone back, or another model has just moved it.
    end_ = PlaceOf(end_) > PlaceOf(server_end_) ? server_end_ : end_;
    origin_ = server_.DescribeTable(request.member.table);
    why_unlogged_ = WhyUnlogged(end);
  }

  const Origin& origin() const override { return origin_; }
  std::optional<std::string> why_unlogged() const override { return why_unlogged_; }
  bool is_caught_up() const override { return is_caught_up_; }

  std::optional<Gap> Check(const Json& marks) override {
    const Json& position = marks.at("position");
    if (position.at("server") != variables_["server_uuid"]) {
      throw LogLost(fmt::format("{} leads to another server than it did.", request_.address.name));
    }
    if (position.at("table") != Json(origin_.table)) {
      return Gap{"the model followed another table", true};
    }
    // A server that is restored goes on in a new file.
    const auto is_short = [&](const engine::Row& file) {
      return position["file"] == *file[0] && position["offset"] > std::stoull(*file[1]);
    };
    if (PlaceOf(position) > PlaceOf(server_end_) ||
        (position["file"] != server_end_["file"] &&
         std::ranges::any_of(server_.Query("SHOW BINARY LOGS"), is_short))) {
      return Gap{"the server has gone back, or its binary log was reset", true};
    }
    return std::nullopt;
  }

  // While another session holds the table's writers back, the snapshot and the end of the log
  // agree.
  Json BeginSnapshot() override {
    stream_.reset();
    is_caught_up_ = false;
    if (why_unlogged_) {
      server_.BeginSnapshot();
      origin_ = server_.DescribeTable(origin_.table);
      return Json::object();
    }
    {
      Mysql locker(request_.address);
      locker.Query("LOCK TABLES " + origin_.sql + " READ");
      server_.BeginSnapshot();
      origin_ = server_.DescribeTable(origin_.table);
      const engine::Row end = EndOfLog(locker);
      server_end_ = end_ = {{"file", *end[0]}, {"offset", std::stoull(*end[1])}};
    }
    common_end().Agree(*request_.shared, end_, true);
    Json position = end_;
    position.update({{"server", variables_["server_uuid"]}, {"table", origin_.table}});
    ChangeBuffer unused(request_.session, 0);
    for (Start(position); !position.contains("file_time");) {
      decoder_->Decode(NextEvent(), position, unused);
    }
    stream_.reset();
    return position;
  }

  void Read(Json& position, ChangeBuffer& changes) override {
    try {
      if (!stream_) {
        Start(position);
        // The first two events name and date the file.
        decoder_->Decode(NextEvent(), position, changes);
        decoder_->Decode(NextEvent(), position, changes);
      }
      const auto end = PlaceOf(end_);
      while (!changes.is_spoiled() &&
             (decoder_->is_in_transaction() || (PlaceOf(position) < end && !changes.is_full()))) {
        decoder_->Decode(NextEvent(), position, changes);
      }
      decoder_->EndBatch(changes);
      is_caught_up_ = PlaceOf(position) >= end;
    } catch (const MysqlError& error) {
      constexpr unsigned kCannotReadLog = 1236;
      if (error.number == kCannotReadLog) {
        throw LogLost(
            fmt::format("the binary log from {} on was purged or reset ({}). Raise "
                        "binlog_expire_logs_seconds, or run more often.",
                        position.at("file").get<std::string>(), error.what()));
      }
      throw;
    }
  }

  int64_t LagBytes(const Json& position) override {
    int64_t bytes = -position.at("offset").get<int64_t>();
    for (const engine::Row& file : server_.Query("SHOW BINARY LOGS")) {
      bytes += *file[0] >= position.at("file").get<std::string>() ? std::stoll(*file[1]) : 0;
    }
    return std::max<int64_t>(bytes, 0);
  }

  // The position must leave a file before that is purged.
  bool SkipIdle(const Json& committed, const Json& reached) override {
    return committed.at("file") == reached.at("file") &&
           reached.at("offset").get<int64_t>() - committed.at("offset").get<int64_t>() <
               16 * kMebibyte;
  }

  void Close() override {
    if (!why_unlogged_) {
      request_.shared->NoteStop(request_.member.model, ToText(end_));
    }
  }

 private:
  CommonEnd& common_end() const { return request_.shared->Reading<CommonEnd>(); }
  bool ignores_case() { return variables_["lower_case_table_names"] != "0"; }

  void Start(const Json& position) {
    decoder_.emplace(origin_.table, ignores_case(),
                     std::bind_front(&MysqlCharsets::ToUtf8, &charsets_), CascadingParents());
    stream_.emplace(request_.address).RequestLog(position.at("file"), position.at("offset"));
  }

  // A server that shuts down ends the stream early.
  std::string_view NextEvent() {
    const auto event = stream_->NextEvent();
    if (!event) {
      throw TransientError("{} ended the binary log too soon", request_.address.name);
    }
    return *event;
  }

  void CheckServer() {
    for (const engine::Row& row : server_.Query(
             "SHOW GLOBAL VARIABLES WHERE variable_name LIKE 'binlog%' OR variable_name IN "
             "('log_bin', 'server_uuid', 'lower_case_table_names', 'log_slave_updates', "
             "'log_replica_updates', 'innodb_native_foreign_keys')")) {
      variables_[*row[0]] = row[1].value_or("");
    }
    if (!HasUsableLog(variables_)) {
      throw Error(
          "CDC needs MySQL 8 or later, and {} is an older or another server. Use source TABLE or "
          "SNAPSHOT.",
          request_.address.name);
    }
    std::vector<std::string> fixes;
    if (variables_["log_bin"] != "ON") {
      fixes.emplace_back("start it with --log-bin");
    }
    for (const std::string& statement : FixesForLog(variables_)) {
      fixes.push_back("run " + statement);
    }
    if (!fixes.empty()) {
      throw Error("the server of {} is not set up for CDC: {}.", request_.address.name,
                  Join(fixes, ", and "));
    }
  }

  std::optional<std::string> WhyUnlogged(const engine::Row& end_of_log) {
    const engine::Row table =
        server_
            .Query("SELECT table_type, engine FROM information_schema.tables WHERE " +
                   Mysql::IsTable(origin_.table))
            .at(0);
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
    const auto lists_it = [&](const std::optional<std::string>& list) {
      const std::vector<std::string> names = Split(list.value_or(""), ',');
      return ignores_case() ? ContainsIgnoreCase(names, origin_.table[0])
                            : std::ranges::count(names, origin_.table[0]) > 0;
    };
    if (end_of_log.at(2).value_or("").empty() ? lists_it(end_of_log.at(3))
                                              : !lists_it(end_of_log[2])) {
      return "binlog-do-db or binlog-ignore-db keeps its database out of the log.";
    }
    if ((variables_["log_replica_updates"] == "OFF" || variables_["log_slave_updates"] == "OFF") &&
        !QueryEither(server_, "SHOW REPLICA STATUS", "SHOW SLAVE STATUS").empty()) {
      return "the server is a replica that does not log its updates. Start it with "
             "--log-replica-updates.";
    }
    return std::nullopt;
  }

  // Before MySQL 9.6, InnoDB carries out cascades by itself, and the log does not show them. A
  // parent that the user may not see could have any table of its database for a parent in turn.
  std::vector<CascadingParent> CascadingParents() {
    std::vector<CascadingParent> parents;
    std::vector<std::vector<std::string>> children;
    if (variables_["innodb_native_foreign_keys"] != "OFF") {
      children.push_back(origin_.table);
    }
    for (size_t i = 0; i < children.size(); ++i) {
      const std::string is_child = Mysql::IsTable(children[i]);
      if (server_.Query("SELECT 1 FROM information_schema.tables WHERE " + is_child).empty()) {
        parents.push_back({{children[i][0], ""}, true});
      }
      for (const engine::Row& row : server_.Query(fmt::format(
               "SELECT k.referenced_table_schema, k.referenced_table_name, "
               "k.referenced_column_name, delete_rule NOT IN ('RESTRICT', 'NO ACTION'), "
               "update_rule NOT IN ('RESTRICT', 'NO ACTION') "
               "FROM information_schema.key_column_usage k "
               "JOIN information_schema.referential_constraints "
               "USING (constraint_schema, constraint_name, table_name) WHERE {} "
               "AND k.referenced_table_name IS NOT NULL",
               is_child))) {
        const std::vector<std::string> parent = {*row[0], *row[1]};
        if (row[3] != "1" && row[4] != "1") {
          continue;
        }
        parents.push_back({parent, row[3] == "1",
                           row[4] == "1" ? std::vector{*row[2]} : std::vector<std::string>()});
        if (std::ranges::count(children, parent) == 0) {
          children.push_back(parent);
        }
      }
    }
    return parents;
  }

  LogRequest request_;
  Mysql& server_;
  MysqlCharsets charsets_;
  std::map<std::string, std::string> variables_;
  Json server_end_;
  Json end_;  // Where the model stops.
  Origin origin_;
  std::optional<std::string> why_unlogged_;
  std::optional<Mysql> stream_;
  std::optional<BinlogDecoder> decoder_;
  bool is_caught_up_ = false;
};

}  // namespace

bool HasUsableLog(const std::map<std::string, std::string>& variables) {
  return variables.contains("server_uuid") && variables.contains("binlog_row_metadata");
}

std::vector<std::string> FixesForLog(const std::map<std::string, std::string>& variables) {
  std::vector<std::string> statements;
  for (const auto& [name, wanted] : {std::pair("binlog_format", "ROW"),
                                     {"binlog_row_image", "FULL"},
                                     {"binlog_row_metadata", "FULL"},
                                     {"binlog_row_value_options", ""},
                                     {"binlog_transaction_compression", "OFF"}}) {
    if (variables.contains(name) && variables.at(name) != wanted) {
      statements.push_back(fmt::format("SET PERSIST {} = '{}'", name, wanted));
    }
  }
  return statements;
}

std::unique_ptr<ChangeLog> OpenMysqlLog(const LogRequest& request, Client& server) {
  return std::make_unique<MysqlLog>(request, dynamic_cast<Mysql&>(server));
}

}  // namespace silt::sources::databases
