// MySQL's binary log of rows, read as a replica reads it. The server keeps nothing for its readers.

#include "base/strings.h"
#include "base/units.h"
#include "sources/databases/binlog_statement.h"
#include "sources/databases/binlog_table.h"
#include "sources/databases/change_log.h"
#include "table/change.h"

namespace silt::sources::databases {
namespace {

enum BinlogEvent : uint8_t {
  kQueryEvent = 2,
  kRotateEvent = 4,
  kFormatEvent = 15,
  kCommitEvent = 16,
  kTableMapEvent = 19,
  kIncidentEvent = 26,
  kInsertEvent = 30,
  kUpdateEvent = 31,
  kDeleteEvent = 32,
  kXaPrepareEvent = 38,
  kPartialUpdateEvent = 39,
  kCompressedEvent = 40,
};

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
        stream_.emplace(request_.address).RequestLog(position.at("file"), position.at("offset"));
      }
      while (!is_caught_up_ && (is_in_transaction_ || !changes.is_full())) {
        const auto event = stream_->NextEvent();
        is_caught_up_ = !event;
        if (event) {
          Decode(*event, position, changes);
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
    if (is_caught_up_ && is_in_transaction_) {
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
    ignores_case_ = server_.Query("SELECT @@lower_case_table_names")[0][0] != "0";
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

  void Decode(std::string_view event, Json& position, ChangeBuffer& changes) {
    ByteReader header(event);
    const uint64_t time = header.LittleEndian(4);
    const uint8_t type = header.Byte();
    header.Take(8);
    const uint64_t end = header.LittleEndian(4);
    header.Take(2);
    if (type == kFormatEvent) {
      has_checksums_ = event.size() > 24 && event[event.size() - 5] != 0;
      // After RESET, the same names stand for other files.
      if (position.value("file_time", time) != time) {
        throw LogLost("the binary log was reset.");
      }
      position["file_time"] = time;
      return;
    }
    ByteReader reader(header.Take(header.rest().size() - (has_checksums_ ? 4 : 0)));
    if (type == kRotateEvent) {
      position["offset"] = reader.LittleEndian(8);
      if (std::exchange(position["file"], reader.rest()) != reader.rest()) {
        position.erase("file_time");
      }
    } else if (type == kTableMapEvent) {
      ReadTableMap(reader);
    } else if ((type >= kInsertEvent && type <= kDeleteEvent) || type == kPartialUpdateEvent) {
      ReadRows(type, reader, changes);
    } else if (type == kCompressedEvent || type == kIncidentEvent) {
      throw LogLost(
          "the binary log has a compressed transaction or a gap. Set "
          "binlog_transaction_compression = OFF.");
    } else if (type == kXaPrepareEvent && has_rows_in_transaction_) {
      changes.gap = "an XA transaction, which may yet be rolled back, has changed it";
    }
    if (type == kCommitEvent || type == kXaPrepareEvent ||
        (type == kQueryEvent && ReadStatement(reader, changes))) {
      is_in_transaction_ = has_rows_in_transaction_ = false;
      position["offset"] = end;
    }
  }

  void ReadTableMap(ByteReader& reader) {
    const uint64_t id = reader.LittleEndian(6);
    reader.Take(3);
    const std::string_view database = reader.Text();
    reader.Take(1);
    if (reader.Text() != origin_.table[1] || database != origin_.table[0]) {
      table_id_ = table_id_ == id ? std::nullopt : table_id_;
      return;
    }
    table_id_ = id;
    if (std::exchange(table_map_, reader.rest()) != reader.rest()) {
      table_.emplace(reader, std::bind_front(&Charsets::ToUtf8, &charsets_));
    }
  }

  void ReadRows(uint8_t type, ByteReader& reader, ChangeBuffer& changes) {
    if (reader.LittleEndian(6) != table_id_) {
      return;
    }
    reader.Take(2);
    reader.Take(reader.LittleEndian(2) - 2);
    const uint64_t count = reader.Packed();
    bool is_whole = type != kPartialUpdateEvent && count == table_->columns().size();
    for (int image = 0; is_whole && image < (type == kUpdateEvent ? 2 : 1); ++image) {
      const std::string_view present = reader.Take((count + 7) / 8);
      for (uint64_t i = 0; i < count; ++i) {
        is_whole = is_whole && ((static_cast<unsigned char>(present[i / 8]) >> (i % 8)) & 1U) != 0;
      }
    }
    if (!is_whole) {
      changes.gap = "a session logged only parts of its rows, against binlog_row_image = FULL";
      return;
    }
    has_rows_in_transaction_ = true;
    changes.SetColumns(table_->columns());
    const auto add = [&](const char* change_type, int64_t sequence) {
      line_.clear();
      table_->ReadRow(reader, line_);
      changes.Add(line_, change_type, sequence);
    };
    while (!reader.empty()) {
      const int64_t sequence = changes.NextChange();
      if (type == kUpdateEvent) {
        add(table::kPreimage, sequence);
        add(table::kPostimage, sequence);
      } else {
        add(type == kInsertEvent ? table::kInsert : table::kDelete, sequence);
      }
    }
  }

  // Returns whether it ends a transaction, or is one.
  bool ReadStatement(ByteReader& reader, ChangeBuffer& changes) {
    reader.Take(8);
    const uint8_t database_length = reader.Byte();
    reader.Take(2);
    reader.Take(reader.LittleEndian(2));
    const std::string_view database = reader.Take(database_length + 1).substr(0, database_length);
    const BinlogStatement statement(reader.rest(), database, origin_.table, ignores_case_);
    if (statement.Is(0, "begin") || (statement.Is(0, "xa") && statement.Has("start"))) {
      is_in_transaction_ = true;
    }
    if (statement.Truncates()) {
      changes.Truncate();
    } else if (statement.ChangesRows()) {
      changes.gap = fmt::format("a statement ({}) may have changed rows", Upper(statement.verb()));
    } else if (statement.Is(0, "rollback") && has_rows_in_transaction_) {
      changes.gap = "the log has changes to it that were rolled back";
    }
    return !is_in_transaction_ || statement.Is(0, "commit") ||
           (statement.Is(0, "rollback") && !statement.Has("to"));
  }

  LogRequest request_;
  Mysql& server_;
  Origin origin_;
  Charsets charsets_;
  std::string server_id_;
  std::optional<Mysql> stream_;
  bool ignores_case_ = false;
  bool has_checksums_ = false;
  bool is_in_transaction_ = false;
  bool has_rows_in_transaction_ = false;
  bool is_caught_up_ = false;
  std::optional<uint64_t> table_id_;
  std::string table_map_;
  std::optional<BinlogTable> table_;
  std::string line_;
};

}  // namespace

std::unique_ptr<ChangeLog> OpenMysqlLog(const LogRequest& request, Client& server) {
  return std::make_unique<MysqlLog>(request, dynamic_cast<Mysql&>(server));
}

}  // namespace silt::sources::databases
