#include "sources/databases/postgres.h"

#include <libpq-fe.h>
#include <poll.h>

#include "base/shared_library.h"
#include "base/strings.h"

#define PQ(name) SILT_FROM_LIBRARY(PostgresLibrary, PQ##name)

namespace silt::sources::databases {
namespace {

const SharedLibrary& PostgresLibrary() {
  static const SharedLibrary kLibrary("libpq.so.5");
  return kLibrary;
}

// They fix how values are spelled, and keep the server from ending a long read.
constexpr const char* kSessionSettings =
    "SET TimeZone = 'UTC'; SET DateStyle = 'ISO, MDY'; SET IntervalStyle = 'postgres'; "
    "SET extra_float_digits = 3; SET bytea_output = 'hex'; SET standard_conforming_strings = on; "
    "SET statement_timeout = 0; SET idle_in_transaction_session_timeout = 0";

std::string OnOneLine(const char* message) {
  std::vector<std::string> lines = Split(message != nullptr ? message : "", '\n');
  for (std::string& line : lines) {
    line = std::string(Trim(line));
  }
  std::erase(lines, "");
  return Join(lines, " ");
}

std::optional<delta::DataType> BuiltInType(uint32_t oid, int32_t modifier) {
  using delta::TypeId;
  constexpr uint32_t kNumeric = 1700;
  static const std::map<uint32_t, TypeId> kTypes = {
      {16, TypeId::kBoolean},     {17, TypeId::kBinary},      {20, TypeId::kLong},
      {21, TypeId::kShort},       {23, TypeId::kInteger},     {25, TypeId::kString},
      {26, TypeId::kLong},        {700, TypeId::kFloat},      {701, TypeId::kDouble},
      {1043, TypeId::kString},    {1082, TypeId::kDate},      {1114, TypeId::kTimestampNtz},
      {1184, TypeId::kTimestamp}, {kNumeric, TypeId::kString}};
  // Less 4, the modifier holds the precision above 16 bits of scale.
  const int precision = (modifier - 4) / 65536;
  const int scale = (modifier - 4) % 65536;
  if (oid == kNumeric && precision >= 1 && precision <= 38 && scale <= precision) {
    return delta::DataType::Decimal(precision, scale);
  }
  return kTypes.contains(oid) ? std::optional(delta::DataType{kTypes.at(oid)}) : std::nullopt;
}

}  // namespace

Postgres::Postgres(project::Address address, bool is_for_replication)
    : address_(std::move(address)) {
  std::map<std::string, std::string> settings = address_.parts;
  if (auto database = settings.extract("database")) {
    settings.try_emplace("dbname", database.mapped());
  }
  settings.insert({{"connect_timeout", "10"},
                   {"keepalives_idle", "30"},
                   {"fallback_application_name", "silt"}});
  settings["client_encoding"] = "UTF8";
  if (is_for_replication) {
    settings["replication"] = "database";
    // The stream waits while a batch is written.
    settings["options"] += " -c wal_sender_timeout=0";
  }
  std::vector<const char*> keys;
  std::vector<const char*> values;
  for (const auto& [key, value] : settings) {
    keys.push_back(key.c_str());
    values.push_back(value.c_str());
  }
  keys.push_back(nullptr);
  values.push_back(nullptr);
  connection_.reset(PQ(connectdbParams)(keys.data(), values.data(), 0), PQ(finish));
  if (PQ(status)(connection_.get()) != CONNECTION_OK) {
    const std::string message =
        fmt::format("cannot connect to {}: {}", address_.name,
                    address_.Redact(OnOneLine(PQ(errorMessage)(connection_.get()))));
    // The name might be a part of a password.
    if (message.find("invalid connection option") != std::string::npos) {
      throw UsageError(
          "the connection {} has a parameter that libpq does not know. Check their names, and the "
          "escaping of its password.",
          address_.name);
    }
    // A server that is up has refused us for good, unless it has only just come up.
    const PGPing state = PQ(pingParams)(keys.data(), values.data(), 0);
    if (state == PQPING_OK) {
      connection_.reset(PQ(connectdbParams)(keys.data(), values.data(), 0), PQ(finish));
    }
    if (PQ(status)(connection_.get()) != CONNECTION_OK) {
      if (state == PQPING_REJECT || state == PQPING_NO_RESPONSE) {
        throw TransientError("{}", message);
      }
      throw Error("{}. Check that connection in silt.yaml.", message);
    }
  }
  PQ(setNoticeProcessor)(connection_.get(), [](void* /*data*/, const char* /*notice*/) {}, nullptr);
  Checked(PQ(exec)(connection_.get(), kSessionSettings));
}

void Postgres::FailOnConnection() const {
  throw TransientError("lost the connection {}: {}", address_.name,
                       address_.Redact(OnOneLine(PQ(errorMessage)(connection_.get()))));
}

Postgres::Result Postgres::Checked(PGresult* result) const {
  Result held(result, PQ(clear));
  if (result != nullptr && PQ(resultStatus)(result) != PGRES_FATAL_ERROR) {
    return held;
  }
  const std::string state = OnOneLine(PQ(resultErrorField)(result, PG_DIAG_SQLSTATE));
  if (state.empty() || PQ(status)(connection_.get()) != CONNECTION_OK) {
    FailOnConnection();
  }
  std::string message = address_.name + ":";
  for (const char field : {PG_DIAG_MESSAGE_PRIMARY, PG_DIAG_MESSAGE_DETAIL, PG_DIAG_MESSAGE_HINT}) {
    const std::string part = OnOneLine(PQ(resultErrorField)(result, field));
    message += part.empty() ? "" : " " + address_.Redact(part) + (part.ends_with('.') ? "" : ".");
  }
  // A connection failure, a shutdown, a conflict with another transaction, and a slot in use.
  if (state.starts_with("08") || state.starts_with("57P") || state.starts_with("40") ||
      state == "55006") {
    throw TransientError("{}", message);
  }
  throw PostgresError(message, state);
}

std::vector<engine::Row> Postgres::Query(const std::string& sql) {
  const Result result = Checked(PQ(exec)(connection_.get(), sql.c_str()));
  std::vector<engine::Row> rows(PQ(ntuples)(result.get()), engine::Row(PQ(nfields)(result.get())));
  for (int row = 0; row < std::ssize(rows); ++row) {
    for (int i = 0; i < std::ssize(rows[row]); ++i) {
      if (PQ(getisnull)(result.get(), row, i) == 0) {
        rows[row][i] = PQ(getvalue)(result.get(), row, i);
      }
    }
  }
  return rows;
}

void Postgres::BeginSnapshot() {
  Query("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY");
}

delta::DataType Postgres::TypeOf(uint32_t oid, int32_t modifier) {
  if (const auto type = BuiltInType(oid, modifier)) {
    return *type;
  }
  if (const auto known = types_.find({oid, modifier}); known != types_.end()) {
    return known->second;
  }
  delta::DataType type{delta::TypeId::kString};
  for (const engine::Row& row :
       Query(fmt::format("SELECT t.typbasetype, t.typtypmod, coalesce(e.oid, 0) FROM pg_type t "
                         "LEFT JOIN pg_type e "
                         "ON e.typarray = t.oid AND e.typdelim = ',' WHERE t.oid = {}",
                         oid))) {
    if (row[0] != "0") {
      type = TypeOf(std::stoul(*row[0]), std::stoi(*row[1]));
    } else if (row[2] != "0") {
      type = delta::DataType::Array(TypeOf(std::stoul(*row[2]), modifier));
    }
  }
  return types_[{oid, modifier}] = type;
}

Origin Postgres::DescribeTable(const std::vector<std::string>& name) {
  std::string quoted;
  for (const std::string& part : name) {
    quoted += (quoted.empty() ? "" : ".") + QuoteName(part);
  }
  const auto found = Query(fmt::format(
      "SELECT c.oid, nspname, relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace "
      "WHERE c.oid = coalesce(to_regclass({}), to_regclass({}))",
      Literal(quoted), Literal(Lower(quoted))));
  if (found.empty()) {
    throw Error("the database of {} has no table {}. Check its name and schema.", address_.name,
                Join(name, "."));
  }
  Origin origin{.table = {*found[0][1], *found[0][2]}};
  origin.name = Join(origin.table, ".");
  origin.sql = QuoteName(origin.table[0]) + "." + QuoteName(origin.table[1]);
  for (const engine::Row& row : Query(fmt::format(
           "SELECT attname, atttypid, atttypmod, attnum, atthasdef OR atthasmissing OR attnotnull, "
           "attndims > 1, EXISTS (SELECT FROM pg_index WHERE indrelid = attrelid AND indisprimary "
           "AND attnum = ANY (indkey[0:indnkeyatts - 1])), format_type(atttypid, atttypmod) FROM "
           "pg_attribute "
           "WHERE attrelid = {} AND attnum > 0 AND NOT attisdropped ORDER BY attnum",
           *found[0][0]))) {
    const delta::DataType type = row[5] == "t" ? delta::DataType{delta::TypeId::kString}
                                               : TypeOf(std::stoul(*row[1]), std::stoi(*row[2]));
    origin.columns.push_back({*row[0], type, std::stoi(*row[3]), row[4] == "t", *row[7]});
    if (row[6] == "t") {
      origin.primary_key.push_back(*row[0]);
    }
  }
  return origin;
}

Origin Postgres::DescribeQuery(const std::string& query) {
  Origin origin{"the query", AsSubquery(query)};
  // This form of the call takes just one statement.
  const std::string sql = "SELECT * FROM " + origin.sql + " LIMIT 0";
  const Result result = Checked(
      PQ(execParams)(connection_.get(), sql.c_str(), 0, nullptr, nullptr, nullptr, nullptr, 0));
  for (int i = 0; i < PQ(nfields)(result.get()); ++i) {
    origin.columns.push_back({PQ(fname)(result.get(), i),
                              TypeOf(PQ(ftype)(result.get(), i), PQ(fmod)(result.get(), i))});
  }
  return origin;
}

Spool::Fetch Postgres::Stream(const Columns& columns, const std::string& rest) {
  std::vector<std::string> names;
  for (const Column& column : columns) {
    names.push_back(QuoteName(column.name));
  }
  Query(fmt::format("COPY (SELECT {}{}) TO STDOUT", Join(names, ", "), rest));
  return [this](std::string& block) { return Receive(block, -1) > 0; };
}

// Every transaction holds a lock on its virtual id, which any user may see. A prepared one has
// none.
std::vector<std::string> Postgres::OpenTransactions() {
  std::vector<std::string> ids;
  for (const engine::Row& row :
       Query("SELECT virtualxid FROM pg_locks l JOIN pg_stat_activity a USING (pid) WHERE granted "
             "AND "
             "locktype = 'virtualxid' AND pid <> pg_backend_pid() AND datname = current_database() "
             "AND "
             "usename IS NOT NULL UNION ALL "
             "SELECT 'prepared' FROM pg_prepared_xacts WHERE database = current_database()")) {
    ids.push_back(*row[0]);
  }
  return ids;
}

void Postgres::FinishCommand() const {
  while (PGresult* result = PQ(getResult)(connection_.get())) {
    const ExecStatusType status = PQ(resultStatus)(Checked(result).get());
    if (status == PGRES_COPY_IN || status == PGRES_COPY_OUT || status == PGRES_COPY_BOTH) {
      FailOnConnection();
    }
  }
}

int Postgres::Receive(std::string& bytes, int wait_ms) {
  while (true) {
    char* message = nullptr;
    const int length = PQ(getCopyData)(connection_.get(), &message, wait_ms >= 0 ? 1 : 0);
    if (length > 0) {
      bytes.append(message, length);
      PQ(freemem)(message);
      return length;
    }
    if (length == -1) {
      FinishCommand();
      return -1;
    }
    pollfd socket{PQ(socket)(connection_.get()), POLLIN, 0};
    if (length == 0 && poll(&socket, 1, wait_ms) == 0) {
      return 0;
    }
    if (length < 0 || PQ(consumeInput)(connection_.get()) == 0) {
      FailOnConnection();
    }
  }
}

void Postgres::Send(std::string_view bytes) {
  if (PQ(putCopyData)(connection_.get(), bytes.begin(), static_cast<int>(bytes.size())) != 1 ||
      PQ(flush)(connection_.get()) != 0) {
    FailOnConnection();
  }
}

void Postgres::EndCopy() {
  if (PQ(putCopyEnd)(connection_.get(), nullptr) != 1 || PQ(flush)(connection_.get()) != 0) {
    FailOnConnection();
  }
  for (std::string unread; Receive(unread, -1) > 0;) {
    unread.clear();
  }
}

}  // namespace silt::sources::databases
