#include "sources/databases/mysql.h"

#include <mariadb/mysql.h>

#include <mutex>
#include <thread>

#include "base/hash.h"
#include "base/ids.h"
#include "base/shared_library.h"
#include "base/strings.h"

#define MY(name) SILT_FROM_LIBRARY(MysqlLibrary, mysql_##name)

namespace silt::sources::databases {
namespace {

constexpr unsigned kTlsError = 2026;

using Rows = std::shared_ptr<MYSQL_RES>;

bool MayPass(unsigned number) {
  // Too many connections, a shutdown, a lock wait or deadlock, a changed table, a killed session,
  // and the client's own codes for a server that cannot be reached or has gone.
  constexpr std::array kNumbers = {1040U, 1053U, 1205U, 1213U, 1412U, 1927U,
                                   2002U, 2003U, 2006U, 2013U, 4031U};
  return std::ranges::count(kNumbers, number) > 0;
}

MysqlType TypeOfField(const MYSQL_FIELD& field) {
  const bool is_unsigned = (field.flags & UNSIGNED_FLAG) != 0;
  const int marks = (field.decimals > 0 ? 1 : 0) + (is_unsigned ? 0 : 1);
  return {static_cast<uint8_t>(field.type), is_unsigned, static_cast<int>(field.length) - marks,
          static_cast<int>(field.decimals), field.charsetnr};
}

// One for each server, so that one that hangs holds up no other.
std::mutex& TurnToAsk(const project::Address& address) {
  static std::mutex mutex;
  static std::map<std::string, std::mutex> turns;
  std::string server;
  for (const auto& [key, value] : address.parts) {
    server += ContainsIgnoreCase({"host", "port", "socket"}, key) ? value + ":" : "";
  }
  const std::scoped_lock lock(mutex);
  return turns[server];
}

// A thread that is in a read-only transaction has ended its earlier ones, and will add no row.
std::vector<std::string> IdsOfWriters(const std::vector<engine::Row>& transactions,
                                      const std::vector<engine::Row>& threads) {
  std::vector<std::string> ids;
  for (const engine::Row& transaction : transactions) {
    if (transaction[2] != "1") {
      ids.push_back(*transaction[1]);
    }
  }
  for (const engine::Row& thread : threads) {
    const auto is_its = [&](const engine::Row& row) { return row[1]->starts_with(*thread[0]); };
    if (std::ranges::none_of(transactions, is_its)) {
      ids.push_back(*thread[0]);
    }
  }
  return ids;
}

}  // namespace

schema::DataType MysqlType::Stored() const {
  using schema::TypeId;
  switch (code) {
    case kTiny:
      return {is_unsigned ? TypeId::kShort : TypeId::kByte};
    case kYear:
      return {TypeId::kShort};
    case kShort:
      return {is_unsigned ? TypeId::kInteger : TypeId::kShort};
    case kInt24:
      return {TypeId::kInteger};
    case kLong:
      return {is_unsigned ? TypeId::kLong : TypeId::kInteger};
    case kLongLong:
      return is_unsigned ? schema::DataType::Decimal(20, 0) : schema::DataType{TypeId::kLong};
    case kBit:
      return schema::DataType::Decimal(20, 0);
    case kFloat:
      return {TypeId::kFloat};
    case kDouble:
      return {TypeId::kDouble};
    case kDecimal:
      return size <= 38 && scale <= size ? schema::DataType::Decimal(size, scale)
                                         : schema::DataType{TypeId::kString};
    case kDate:
      return {TypeId::kDate};
    case kTimestamp:
    case kTimestamp2:
      return {TypeId::kTimestamp};
    case kDateTime:
    case kDateTime2:
      return {TypeId::kTimestampNtz};
    case kGeometry:
    case kVector:
      return {TypeId::kBinary};
    default:
      return {collation == kBinaryCollation && (code == kVarchar || code > kSet) ? TypeId::kBinary
                                                                                 : TypeId::kString};
  }
}

Mysql::Mysql(project::Address address) : address_(std::move(address)) {
  for (const auto& [key, value] : address_.parts) {
    const std::vector<std::string> known = {"user",   "password", "host",   "port",     "database",
                                            "socket", "ssl_mode", "ssl_ca", "ssl_cert", "ssl_key"};
    if (!ContainsIgnoreCase(known, key)) {
      // The name might be a part of a password.
      throw UsageError("the connection {} has a setting that is none of {}", address_.name,
                       Join(known, ", "));
    }
  }
  const TlsMode mode = TlsModeOf(address_);
  if (!Open(mode)) {
    const bool lacks_tls = mode != TlsMode::kDisabled &&
                           MY(errno)(connection_.get()) == kTlsError &&
                           connection_->server_capabilities != 0 &&
                           (connection_->server_capabilities & CLIENT_SSL) == 0;
    if (lacks_tls && mode != TlsMode::kPreferred) {
      throw Error("the server of {} offers no TLS, which ssl_mode or ssl_ca asks for",
                  address_.name);
    }
    if (!lacks_tls || !Open(TlsMode::kDisabled)) {
      Fail();
    }
  }
  // The server's sql_mode stays, so that a query means what it means in any client. The log has no
  // padding, so the rows must have none either.
  Send(
      "SET NAMES utf8mb4, time_zone = '+00:00', net_write_timeout = 86400, lock_wait_timeout = 60, "
      "sql_select_limit = 18446744073709551615, "
      "sql_mode = REPLACE(@@sql_mode, 'PAD_CHAR_TO_FULL_LENGTH', '') "
      "/*!50708 , max_execution_time = 0 */ /*!80003 , information_schema_stats_expiry = 0 */ "
      "/*M!100101 , max_statement_time = 0 */");
}

bool Mysql::Open(TlsMode mode) {
  const unsigned timeout_seconds = 10;
  const unsigned off = 0;
  connection_.reset(MY(init)(nullptr), MY(close));
  MYSQL* connection = connection_.get();
  MY(options)(connection, MYSQL_OPT_CONNECT_TIMEOUT, &timeout_seconds);
  MY(options)(connection, MYSQL_OPT_LOCAL_INFILE, &off);
  MY(options)(connection, MYSQL_SET_CHARSET_NAME, "utf8mb4");
  MY(options)(connection, MYSQL_PLUGIN_DIR, (MysqlLibrary().Folder() + "/plugin").c_str());
  SetTlsOptions(connection, address_, mode);
  const auto part = [this](const char* key) {
    return address_.parts.contains(key) ? address_.parts.at(key).c_str() : nullptr;
  };
  // To the library, localhost means a socket file.
  if (part("socket") == nullptr) {
    const unsigned protocol = MYSQL_PROTOCOL_TCP;
    MY(options)(connection, MYSQL_OPT_PROTOCOL, &protocol);
  }
  return MY(real_connect)(connection, part("host"), part("user"), part("password"),
                          part("database"), ParseInteger(address_.Part("port")).value_or(0),
                          part("socket"), 0) != nullptr;
}

void Mysql::Fail() const {
  const unsigned number = MY(errno)(connection_.get());
  const std::string message =
      fmt::format("{}: {}", address_.name, address_.Redact(MY(error)(connection_.get())));
  // A connection that drops under TLS shows as a failure of that.
  if (MayPass(number) ||
      (number == kTlsError && message.find("certificate") == std::string::npos)) {
    throw TransientError("{}", message);
  }
  throw MysqlError(message, number);
}

void Mysql::Send(const std::string& sql) const {
  if (MY(real_query)(connection_.get(), sql.data(), sql.size()) != 0) {
    Fail();
  }
}

std::vector<engine::Row> Mysql::Query(const std::string& sql) {
  Send(sql);
  std::vector<engine::Row> rows;
  const Rows result(MY(store_result)(connection_.get()), MY(free_result));
  if (!result && MY(field_count)(connection_.get()) != 0) {
    Fail();
  }
  while (char** values = result ? MY(fetch_row)(result.get()) : nullptr) {
    const auto* lengths = MY(fetch_lengths)(result.get());
    engine::Row& row = rows.emplace_back(MY(num_fields)(result.get()));
    for (size_t i = 0; i < row.size(); ++i) {
      if (values[i] != nullptr) {
        row[i].emplace(values[i], lengths[i]);
      }
    }
  }
  return rows;
}

std::vector<engine::Row> Mysql::QueryEither(const char* newer, const char* older) {
  constexpr unsigned kSyntaxError = 1064;
  try {
    return Query(newer);
  } catch (const MysqlError& error) {
    if (error.number != kSyntaxError) {
      throw;
    }
    return Query(older);
  }
}

// What a backslash means depends on sql_mode.
std::string Mysql::Literal(const std::string& text) {
  if (text.find('\\') == std::string::npos) {
    return Quoted(text, '\'');
  }
  return fmt::format("_utf8mb4 X'{}'", HexOf(text));
}

std::string Mysql::HexOf(std::string_view bytes) {
  std::string hex;
  for (const unsigned char byte : bytes) {
    hex += fmt::format("{:02x}", byte);
  }
  return hex;
}

// A string would be compared with a number as a double.
std::string Mysql::QuoteValue(const Column& column, const std::string& text) {
  const bool is_number =
      !text.empty() && text.find_first_not_of("0123456789+-.e") == std::string::npos;
  if (column.type.id == schema::TypeId::kBinary &&
      text.find_first_not_of("0123456789ABCDEF") == std::string::npos) {
    return "X'" + text + "'";
  }
  return column.type.IsNumber() && is_number ? "(" + text + ")" : Literal(text);
}

// The server would give only six digits of a FLOAT, the bytes of a BIT, and the zeros of ZEROFILL.
std::string Mysql::ValueOf(const Column& column) {
  const std::string name = QuoteName(column.name);
  const uint8_t code = codes_[column.name];
  if (code == MysqlType::kFloat || code == MysqlType::kDouble) {
    return name + " * 1e0";
  }
  if (code == MysqlType::kBit ||
      (code == MysqlType::kDecimal && column.type.id == schema::TypeId::kString)) {
    return name + " + 0";
  }
  return column.type.id == schema::TypeId::kBinary ? "HEX(" + name + ")"
                                                   : InOrder(column, name, false).value_or(name);
}

// In a zone with summer time, one hour's TIMESTAMPs read like those of another.
std::optional<std::string> Mysql::InOrder(const Column& column, const std::string& value,
                                          bool is_literal) {
  if (!has_server_zone_ || codes_[column.name] != MysqlType::kTimestamp) {
    return std::nullopt;
  }
  return is_literal ? value
                    : fmt::format(
                          "(TIMESTAMP '1970-01-01 00:00:00' + INTERVAL "
                          "NULLIF(UNIX_TIMESTAMP({}), 0) SECOND)",
                          value);
}

std::string Mysql::IsNull(const Column& column) {
  const uint8_t code = codes_[column.name];
  const bool may_be_zero =
      code == MysqlType::kDate || code == MysqlType::kDateTime || code == MysqlType::kTimestamp;
  const std::string name = QuoteName(column.name);
  return name + " IS NULL" + (may_be_zero ? fmt::format(" OR {} = 0", name) : "");
}

void Mysql::BeginSnapshot() {
  Send("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ");
  Send("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY");
}

Columns Mysql::ColumnsOf(const std::string& query) {
  Send(query + " LIMIT 0");
  const Rows result(MY(store_result)(connection_.get()), MY(free_result));
  if (!result) {
    Fail();
  }
  Columns columns;
  while (const MYSQL_FIELD* field = MY(fetch_field)(result.get())) {
    columns.push_back({field->name, TypeOfField(*field).Stored()});
    codes_[field->name] = field->type;
  }
  return columns;
}

std::vector<project::ListedTable> Mysql::ListTables() {
  std::vector<project::ListedTable> tables;
  for (const engine::Row& row :
       Query("SELECT table_schema, table_name, table_type IN ('BASE TABLE', 'SYSTEM VERSIONED'), "
             "table_schema = DATABASE() FROM information_schema.tables WHERE table_schema = "
             "DATABASE() OR table_schema NOT IN ('mysql', 'sys', 'information_schema', "
             "'performance_schema')")) {
    tables.push_back({{*row[0], *row[1]}, row[2] == "1", row[3] == "1"});
  }
  return tables;
}

Origin Mysql::DescribeTable(const std::vector<std::string>& name) {
  // The connection may have served another model.
  counted_column_.clear();
  if (std::exchange(has_server_zone_, false)) {
    Send("SET time_zone = '+00:00'");
  }
  const auto found =
      Query(fmt::format("SELECT table_schema, table_name, column_name, column_key = 'PRI', "
                        "(column_default IS NOT NULL /*M! AND column_default <> 'NULL' */) OR "
                        "is_nullable = 'NO' OR extra <> '', privileges LIKE '%select%', extra LIKE "
                        "'%auto_increment%', generation_expression FROM information_schema.columns "
                        "WHERE table_schema = {} AND table_name = {} ORDER BY ordinal_position",
                        name.size() > 1 ? Literal(name[0]) : "DATABASE()", Literal(name.back())));
  if (found.empty()) {
    throw Error("the database of {} has no table {}. Check its name, and the user's rights.",
                address_.name, Join(name, "."));
  }
  Origin origin{.table = {*found[0][0], *found[0][1]}};
  origin.name = Join(origin.table, ".");
  origin.sql = QuoteName(origin.table[0]) + "." + QuoteName(origin.table[1]);
  // A user who may only write a column sees its name.
  std::vector<std::string> names;
  names.reserve(found.size());
  for (const engine::Row& row : found) {
    names.push_back((row[5] == "1" ? "" : "NULL AS ") + QuoteName(*row[2]));
  }
  origin.columns = ColumnsOf(fmt::format("SELECT {} FROM {}", Join(names, ", "), origin.sql));
  for (size_t i = 0; i < found.size(); ++i) {
    origin.columns[i].has_default = found[i][4] == "1";
    origin.columns[i].is_granted = found[i][5] == "1";
    if (found[i][3] == "1") {
      origin.primary_key.push_back(*found[i][2]);
    }
    if (found[i][6] == "1") {
      counted_column_ = *found[i][2];
    }
    if (const std::string expression = found[i][7].value_or(""); !expression.empty()) {
      origin.facts["the definition of the column " + *found[i][2]] = HashBytes(expression).Hex();
    }
  }
  origin.unique_keys = UniqueKeysOf(origin);
  return origin;
}

std::string Mysql::IsTable(const std::vector<std::string>& table) {
  return fmt::format("table_schema = {} AND table_name = {}", Literal(table[0]), Literal(table[1]));
}

std::vector<std::vector<std::string>> Mysql::UniqueKeysOf(const Origin& origin) {
  std::map<std::string, std::vector<std::string>> by_index;
  std::set<std::string> with_nulls;
  for (const engine::Row& row :
       Query("SELECT IF(index_name = 'PRIMARY', '', index_name), column_name, nullable "
             "FROM information_schema.statistics WHERE non_unique = 0 AND " +
             IsTable(origin.table) + " ORDER BY seq_in_index")) {
    by_index[*row[0]].push_back(row[1].value_or(""));
    if (!row[1] || row[2] == "YES" || FindColumn(origin.columns, *row[1]) == nullptr) {
      with_nulls.insert(*row[0]);
    }
  }
  std::vector<std::vector<std::string>> keys;
  for (auto& [index, columns] : by_index) {
    if (!with_nulls.contains(index)) {
      keys.push_back(std::move(columns));
    }
  }
  return keys;
}

// A statement takes its time and its ids before InnoDB knows of it, so running statements count
// too. The server renews its list of transactions only when no one has asked for a tenth of a
// second, so models take turns to ask. It is new if it shows the very statement that asks.
std::optional<std::vector<std::string>> Mysql::OpenTransactions() {
  constexpr unsigned kLacksPrivilege = 1227;
  constexpr int kTries = 8;
  const auto threads = Query(
      "SELECT CONCAT(id, '/'), user = 'system user' FROM information_schema.processlist "
      "WHERE id <> CONNECTION_ID() AND (user = 'system user' OR "
      "command IN ('Query', 'Execute', 'Connect'))");
  const auto applies_log = [](const engine::Row& thread) { return thread[1] == "1"; };
  const std::scoped_lock turn(TurnToAsk(address_));
  for (int attempt = 0; attempt < kTries && std::ranges::none_of(threads, applies_log); ++attempt) {
    std::this_thread::sleep_for(
        std::chrono::milliseconds(attempt == 0 ? 0 : 105 + (RandomBits() % 50)));
    std::vector<engine::Row> open;
    BeginSnapshot();
    try {
      open = Query(fmt::format(
          "SELECT trx_query LIKE '%{:x}%' AND trx_mysql_thread_id = CONNECTION_ID(), "
          "IF(trx_mysql_thread_id = 0, 'prepared', CONCAT(trx_mysql_thread_id, '/', trx_started)), "
          "trx_is_read_only FROM information_schema.innodb_trx "
          "WHERE trx_mysql_thread_id <> 0 OR trx_rows_modified > 0",
          RandomBits()));
    } catch (const MysqlError& error) {
      if (error.number != kLacksPrivilege) {
        throw;
      }
      attempt = kTries;
    }
    Send("ROLLBACK");
    if (std::ranges::any_of(open, [](const auto& row) { return row[0] == "1"; })) {
      return IdsOfWriters(open, threads);
    }
  }
  return std::nullopt;
}

ServerClock Mysql::ReadClock() {
  const auto offset = [](int hours) {
    return fmt::format("TIMESTAMPDIFF(SECOND, {0}, CONVERT_TZ({0}, '+00:00', @@global.time_zone))",
                       fmt::format("UTC_TIMESTAMP() + INTERVAL {} HOUR", hours));
  };
  return ServerClock::From(
      Query(fmt::format("SELECT UNIX_TIMESTAMP() + 1, {}, {}", offset(-ServerClock::kHours),
                        offset(ServerClock::kHours)))[0]);
}

std::optional<Counter> Mysql::CounterOf(const Origin& origin, const Column& column) {
  if (origin.table.empty() || column.name != counted_column_) {
    return std::nullopt;
  }
  const auto found =
      Query("SELECT auto_increment FROM information_schema.tables WHERE " + IsTable(origin.table));
  const auto next = ParseInteger(found.empty() ? "" : found[0][0].value_or(""));
  return next ? std::optional(Counter{*next - 1}) : std::nullopt;
}

Origin Mysql::DescribeQuery(const std::string& query, bool needs_utc) {
  has_server_zone_ = !needs_utc;
  Send(has_server_zone_ ? "SET time_zone = @@global.time_zone" : "SET time_zone = '+00:00'");
  return {"the query", AsSubquery(query), ColumnsOf("SELECT * FROM " + AsSubquery(query))};
}

Spool::Fetch Mysql::Stream(const Columns& columns, const std::string& rest) {
  std::vector<std::string> values;
  for (const Column& column : columns) {
    const std::string value =
        column.type.id == schema::TypeId::kBinary ? QuoteName(column.name) : ValueOf(column);
    values.push_back(column.is_read ? value : "NULL");
  }
  Send("SELECT " + Join(values, ", ") + rest);
  // Freeing a result would first read all that is left of it.
  const Rows result(MY(use_result)(connection_.get()), [connection = connection_](MYSQL_RES* rows) {
    if (rows != nullptr && connection->status == MYSQL_STATUS_USE_RESULT) {
      SILT_FROM_LIBRARY(MysqlLibrary, mariadb_cancel)(connection.get());
    }
    MY(free_result)(rows);
  });
  if (!result) {
    Fail();
  }
  return [this, result, columns](std::string& block) {
    char** row = MY(fetch_row)(result.get());
    if (row == nullptr) {
      return MY(errno)(connection_.get()) != 0 ? (Fail(), false) : false;
    }
    const auto* lengths = MY(fetch_lengths)(result.get());
    for (size_t i = 0; i < MY(num_fields)(result.get()); ++i) {
      if (row[i] == nullptr) {
        AddNull(block);
      } else if (i < columns.size() && columns[i].type.id == schema::TypeId::kBinary) {
        AddBinary(block, {row[i], lengths[i]});
      } else {
        AddField(block, {row[i], lengths[i]});
      }
    }
    EndLine(block);
    return true;
  };
}

// The offset, the flag that ends the stream at the end of the log, and a server id of 0, which
// takes no replica's place.
void Mysql::RequestLog(const std::string& file, uint32_t offset) {
  // MariaDB would otherwise rewrite its own events for an old replica.
  Send(
      "SET @source_binlog_checksum = 'NONE', @master_binlog_checksum = 'NONE', "
      "@mariadb_slave_capability = 4");
  std::string request(10, '\0');
  std::memcpy(request.data(), &offset, sizeof offset);
  request[4] = 1;
  request += file;
  if (connection_->methods->db_command(connection_.get(), COM_BINLOG_DUMP, request.data(),
                                       request.size(), 1, nullptr) != 0) {
    Fail();
  }
}

std::optional<std::string_view> Mysql::NextEvent() {
  const auto length = MY(net_read_packet)(connection_.get());
  if (length == packet_error || length == 0) {
    Fail();
  }
  const std::string_view packet(reinterpret_cast<const char*>(connection_->net.read_pos), length);
  return packet[0] == '\0' ? std::optional(packet.substr(1)) : std::nullopt;
}

}  // namespace silt::sources::databases
