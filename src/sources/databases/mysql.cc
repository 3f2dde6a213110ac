#include "sources/databases/mysql.h"

#include <mariadb/mysql.h>

#include "base/shared_library.h"
#include "base/strings.h"

#define MY(name) SILT_FROM_LIBRARY(MysqlLibrary, mysql_##name)

namespace silt::sources::databases {
namespace {

const SharedLibrary& MysqlLibrary() {
  static const SharedLibrary kLibrary("libmariadb.so.3");
  return kLibrary;
}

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

void SetTlsOptions(MYSQL* connection, const project::Address& address) {
  const std::string mode = Lower(address.Part("ssl_mode"));
  if (!ContainsIgnoreCase({"", "preferred", "required", "verify_identity"}, mode)) {
    throw UsageError("ssl_mode of the connection {} must be preferred, required or verify_identity",
                     address.name);
  }
  const my_bool verifies = mode == "verify_identity" ? 1 : 0;
  const my_bool asks = 1;
  MY(options)(connection, MYSQL_OPT_SSL_ENFORCE, &asks);
  MY(options)(connection, MYSQL_OPT_SSL_VERIFY_SERVER_CERT, &verifies);
  for (const auto& [key, option] : {std::pair("ssl_ca", MYSQL_OPT_SSL_CA),
                                    {"ssl_cert", MYSQL_OPT_SSL_CERT},
                                    {"ssl_key", MYSQL_OPT_SSL_KEY}}) {
    if (address.parts.contains(key)) {
      MY(options)(connection, option, address.parts.at(key).c_str());
    }
  }
}

}  // namespace

delta::DataType MysqlType::Stored() const {
  using delta::TypeId;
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
      return is_unsigned ? delta::DataType::Decimal(20, 0) : delta::DataType{TypeId::kLong};
    case kBit:
      return delta::DataType::Decimal(20, 0);
    case kFloat:
      return {TypeId::kFloat};
    case kDouble:
      return {TypeId::kDouble};
    case kDecimal:
      return size <= 38 && scale <= size ? delta::DataType::Decimal(size, scale)
                                         : delta::DataType{TypeId::kString};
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

Mysql::Mysql(project::Address address)
    : address_(std::move(address)), connection_(MY(init)(nullptr), MY(close)) {
  for (const auto& [key, value] : address_.parts) {
    const std::vector<std::string> known = {"user",   "password", "host",   "port",     "database",
                                            "socket", "ssl_mode", "ssl_ca", "ssl_cert", "ssl_key"};
    if (!ContainsIgnoreCase(known, key)) {
      // The name might be a part of a password.
      throw UsageError("the connection {} has a setting that is none of {}", address_.name,
                       Join(known, ", "));
    }
  }
  const unsigned timeout_seconds = 10;
  const unsigned off = 0;
  MYSQL* connection = connection_.get();
  MY(options)(connection, MYSQL_OPT_CONNECT_TIMEOUT, &timeout_seconds);
  MY(options)(connection, MYSQL_OPT_LOCAL_INFILE, &off);
  MY(options)(connection, MYSQL_SET_CHARSET_NAME, "utf8mb4");
  MY(options)(connection, MYSQL_PLUGIN_DIR, (MysqlLibrary().Folder() + "/plugin").c_str());
  SetTlsOptions(connection, address_);
  const auto part = [this](const char* key) {
    return address_.parts.contains(key) ? address_.parts.at(key).c_str() : nullptr;
  };
  // To the library, localhost means a socket file.
  if (part("socket") == nullptr) {
    const unsigned protocol = MYSQL_PROTOCOL_TCP;
    MY(options)(connection, MYSQL_OPT_PROTOCOL, &protocol);
  }
  if (MY(real_connect)(connection, part("host"), part("user"), part("password"), part("database"),
                       ParseInteger(address_.Part("port")).value_or(0), part("socket"),
                       0) == nullptr) {
    Fail();
  }
  if (!ContainsIgnoreCase({"", "preferred"}, address_.Part("ssl_mode")) &&
      MY(get_ssl_cipher)(connection) == nullptr) {
    throw Error("the server of {} offers no TLS, which ssl_mode asks for", address_.name);
  }
  Send(
      "SET time_zone = '+00:00', sql_mode = 'NO_BACKSLASH_ESCAPES', net_write_timeout = 86400, "
      "lock_wait_timeout = 60, sql_select_limit = DEFAULT");
}

void Mysql::Fail() const {
  const unsigned number = MY(errno)(connection_.get());
  const std::string message =
      fmt::format("{}: {}", address_.name, address_.Redact(MY(error)(connection_.get())));
  // A connection that drops under TLS shows as a failure of that.
  if (MayPass(number) || (number == 2026 && message.find("certificate") == std::string::npos)) {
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

// A string would be compared with a number as a double.
std::string Mysql::QuoteValue(const Column& column, const std::string& text) {
  const bool is_number =
      !text.empty() && text.find_first_not_of("0123456789+-.e") == std::string::npos;
  if (column.type.id == delta::TypeId::kBinary &&
      text.find_first_not_of("0123456789ABCDEF") == std::string::npos) {
    return "X'" + text + "'";
  }
  return column.type.IsNumber() && is_number ? "(" + text + ")" : Literal(text);
}

// The server would give only six digits of a FLOAT, and the bytes of a BIT.
std::string Mysql::ValueOf(const Column& column) {
  const std::string name = QuoteName(column.name);
  const uint8_t code = codes_[column.name];
  if (code == MysqlType::kFloat || code == MysqlType::kDouble) {
    return "CAST(" + name + " AS DOUBLE)";
  }
  if (code == MysqlType::kBit) {
    return name + " + 0";
  }
  return column.type.id == delta::TypeId::kBinary ? "HEX(" + name + ")" : name;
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

Origin Mysql::DescribeTable(const std::vector<std::string>& name) {
  const auto found =
      Query(fmt::format("SELECT table_schema, table_name, column_name, column_key = 'PRI', "
                        "column_default IS NOT NULL OR "
                        "is_nullable = 'NO' OR extra <> '' FROM information_schema.columns WHERE "
                        "table_schema = {} AND "
                        "table_name = {} ORDER BY ordinal_position",
                        name.size() > 1 ? Literal(name[0]) : "DATABASE()", Literal(name.back())));
  if (found.empty()) {
    throw Error("the database of {} has no table {}. Check its name, and the user's rights.",
                address_.name, Join(name, "."));
  }
  Origin origin{.table = {*found[0][0], *found[0][1]}};
  origin.name = Join(origin.table, ".");
  origin.sql = QuoteName(origin.table[0]) + "." + QuoteName(origin.table[1]);
  std::vector<std::string> names;
  names.reserve(found.size());
  for (const engine::Row& row : found) {
    names.push_back(QuoteName(*row[2]));
  }
  origin.columns = ColumnsOf(fmt::format("SELECT {} FROM {}", Join(names, ", "), origin.sql));
  for (size_t i = 0; i < found.size(); ++i) {
    origin.columns[i].has_default = found[i][4] == "1";
    if (found[i][3] == "1") {
      origin.primary_key.push_back(*found[i][2]);
    }
  }
  return origin;
}

Origin Mysql::DescribeQuery(const std::string& query) {
  return {"the query", AsSubquery(query), ColumnsOf("SELECT * FROM " + AsSubquery(query))};
}

Spool::Fetch Mysql::Stream(const Columns& columns, const std::string& rest) {
  std::vector<std::string> values;
  for (const Column& column : columns) {
    values.push_back(column.type.id == delta::TypeId::kBinary ? QuoteName(column.name)
                                                              : ValueOf(column));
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
      } else if (i < columns.size() && columns[i].type.id == delta::TypeId::kBinary) {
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
  Send("SET @source_binlog_checksum = 'NONE', @master_binlog_checksum = 'NONE'");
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
