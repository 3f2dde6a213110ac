// MySQL's binary log of rows, read as a replica reads it. The server keeps nothing for its readers.

#include "base/strings.h"
#include "base/units.h"
#include "sources/databases/binlog_events.h"

namespace silt::sources::databases {
namespace {

// Only the server knows all of its character sets.
class Charsets {
 public:
  explicit Charsets(Mysql& server) : server_(server) {}

  std::string ToUtf8(uint64_t collation, std::string_view bytes) {
    auto [entry, is_new] = known_.try_emplace(collation);
    Charset& charset = entry->second;
    if (is_new) {
      const engine::Row row =
          server_
              .Query(fmt::format(
                  "SELECT character_set_name, maxlen FROM information_schema.collations JOIN "
                  "information_schema.character_sets USING (character_set_name) WHERE id = {}",
                  collation))
              .at(0);
      charset = {*row[0], row[1] == "1"};
    }
    if (charset.name.starts_with("utf8") || charset.name == "binary" || bytes.empty()) {
      return std::string(bytes);
    }
    if (!charset.has_single_bytes) {
      return Ask(charset, bytes);
    }
    std::string text;
    for (const char byte : bytes) {
      std::string& character = charset.characters[byte];
      text += character.empty() ? character = Ask(charset, {&byte, 1}) : character;
    }
    return text;
  }

 private:
  struct Charset {
    std::string name;
    bool has_single_bytes = false;
    std::map<char, std::string> characters;
  };

  std::string Ask(const Charset& charset, std::string_view bytes) {
    std::string hex;
    for (const unsigned char byte : bytes) {
      hex += fmt::format("{:02x}", byte);
    }
    return server_
        .Query(fmt::format("SELECT CONVERT(X'{}' USING {})", hex,
                           server_.QuoteName(charset.name)))[0][0]
        .value_or("");
  }

  Mysql& server_;
  std::map<uint64_t, Charset> known_;
};

class MysqlLog final : public ChangeLog {
 public:
  MysqlLog(const LogRequest& request, Mysql& server)
      : request_(request),
        server_(server),
        origin_(server_.DescribeTable(request.table)),
        charsets_(server_) {
    CheckServer();
  }

  const Origin& origin() const override { return origin_; }
  bool is_caught_up() const override { return is_caught_up_; }

  // While another session holds the table's writers back, the snapshot and the end of the log
  // agree.
  Json BeginSnapshot() override {
    Mysql locker(request_.address);
    locker.Query("LOCK TABLES " + origin_.sql + " READ");
    server_.BeginSnapshot();
    origin_ = server_.DescribeTable(origin_.table);
    const engine::Row end = EndOfLog(locker);
    is_caught_up_ = true;
    return {{"file", *end[0]},
            {"offset", std::stoull(*end[1])},
            {"server", server_id_},
            {"table", origin_.table}};
  }

  void Read(Json& position, ChangeBuffer& changes) override {
    CheckPosition(position);
    try {
      if (!stream_) {
        Start(position);
      }
      while (!is_caught_up_ && (decoder_->is_in_transaction() || !changes.is_full())) {
        const auto event = stream_->NextEvent();
        is_caught_up_ = !event;
        if (event) {
          decoder_->Decode(*event, position, changes);
        }
      }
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
    // A server that shuts down ends the stream too.
    if (is_caught_up_ && decoder_->is_in_transaction()) {
      throw TransientError("{} ended the binary log within a transaction", request_.address.name);
    }
  }

  int64_t LagBytes(const Json& position) override {
    CheckPosition(position);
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

 private:
  void Start(const Json& position) {
    const bool ignores_case = server_.Query("SELECT @@lower_case_table_names")[0][0] != "0";
    decoder_.emplace(origin_.table, ignores_case, std::bind_front(&Charsets::ToUtf8, &charsets_));
    stream_.emplace(request_.address).RequestLog(position.at("file"), position.at("offset"));
  }

  static engine::Row EndOfLog(Mysql& server) {
    constexpr unsigned kSyntaxError = 1064;
    try {
      return server.Query("SHOW BINARY LOG STATUS").at(0);
    } catch (const MysqlError& error) {
      if (error.number != kSyntaxError) {
        throw;
      }
      return server.Query("SHOW MASTER STATUS").at(0);
    }
  }

  void CheckServer() {
    const std::map<std::string, std::string> wanted = {{"log_bin", "ON"},
                                                       {"binlog_format", "ROW"},
                                                       {"binlog_row_image", "FULL"},
                                                       {"binlog_row_metadata", "FULL"},
                                                       {"binlog_row_value_options", ""},
                                                       {"binlog_transaction_compression", "OFF"}};
    std::vector<std::string> fixes;
    for (const engine::Row& row :
         server_.Query("SHOW GLOBAL VARIABLES WHERE variable_name LIKE 'binlog%' OR variable_name "
                       "IN ('log_bin', 'server_uuid')")) {
      if (row[0] == "server_uuid") {
        server_id_ = *row[1];
      } else if (wanted.contains(*row[0]) && row[1] != wanted.at(*row[0])) {
        fixes.push_back(row[0] == "log_bin" ? "start it with --log-bin"
                                            : fmt::format("run SET PERSIST {} = '{}'", *row[0],
                                                          wanted.at(*row[0])));
      }
    }
    if (server_id_.empty()) {
      throw Error(
          "CDC needs MySQL 8 or later, and {} is another server. Use source TABLE or SNAPSHOT.",
          request_.address.name);
    }
    if (!fixes.empty()) {
      throw Error("the server of {} is not set up for CDC: {}.", request_.address.name,
                  Join(fixes, ", and "));
    }
  }

  void CheckPosition(const Json& position) const {
    if (position.at("server") != server_id_ || position.at("table") != Json(origin_.table)) {
      throw LogLost(fmt::format(
          "{} is not the table, or not on the server, that was followed so far.", origin_.name));
    }
  }

  LogRequest request_;
  Mysql& server_;
  Origin origin_;
  Charsets charsets_;
  std::string server_id_;
  std::optional<Mysql> stream_;
  std::optional<BinlogDecoder> decoder_;
  bool is_caught_up_ = false;
};

}  // namespace

std::unique_ptr<ChangeLog> OpenMysqlLog(const LogRequest& request, Client& server) {
  return std::make_unique<MysqlLog>(request, dynamic_cast<Mysql&>(server));
}

}  // namespace silt::sources::databases
