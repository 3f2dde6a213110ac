#include "sources/databases/postgres.h"

#include <libpq-fe.h>
#include <poll.h>

#include "base/shared_library.h"
#include "base/strings.h"
#include "sources/databases/postgres_catalog.h"

#define PQ(name) SILT_FROM_LIBRARY(PostgresLibrary, PQ##name)

namespace silt::sources::databases {
namespace {

const SharedLibrary& PostgresLibrary() {
  static const SharedLibrary kLibrary("libpq.so.5");
  return kLibrary;
}

std::string OnOneLine(const char* message) {
  std::vector<std::string> lines = Split(message != nullptr ? message : "", '\n');
  for (std::string& line : lines) {
    line = std::string(Trim(line));
  }
  std::erase(lines, "");
  return Join(lines, " ");
}

std::optional<schema::DataType> BuiltInType(uint32_t oid, int32_t modifier) {
  using schema::TypeId;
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
    return schema::DataType::Decimal(precision, scale);
  }
  return kTypes.contains(oid) ? std::optional(schema::DataType{kTypes.at(oid)}) : std::nullopt;
}

}  // namespace

Postgres::Postgres(project::Address address, bool is_for_replication)
    : address_(std::move(address)), is_for_replication_(is_for_replication) {
  std::map<std::string, std::string> settings = address_.parts;
  if (auto database = settings.extract("database")) {
    settings.try_emplace("dbname", database.mapped());
  }
  if (auto security = settings.extract("row_security")) {
    accepts_row_security_ = ContainsIgnoreCase({"on", "true"}, security.mapped());
  }
  // In its default mode, libpq goes on without TLS if the certificate does not pass.
  if (settings.contains("sslrootcert") && settings["sslrootcert"] != "system" &&
      std::getenv("PGSSLMODE") == nullptr) {
    settings.try_emplace("sslmode", "verify-ca");
  }
  settings.insert({{"connect_timeout", "10"},
                   {"keepalives_idle", "30"},
                   {"fallback_application_name", "silt"}});
  settings["client_encoding"] = "UTF8";
  if (is_for_replication) {
    settings["replication"] = "database";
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
      const bool is_untrusted = message.find("certificate") != std::string::npos ||
                                message.find("does not support SSL") != std::string::npos;
      if (!is_untrusted && (state == PQPING_REJECT || state == PQPING_NO_RESPONSE)) {
        throw TransientError("{}", message);
      }
      throw Error("{}. Check the connection's URL or settings.", message);
    }
  }
  PQ(setNoticeProcessor)(connection_.get(), [](void* /*data*/, const char* /*notice*/) {}, nullptr);
  if (is_for_replication) {
    // The stream waits while a batch is written.
    Query(Settings("SESSION") + "SET wal_sender_timeout = 0");
  }
}

// They fix how values are spelled, keep the server from ending a long read, and make it an error to
// read a table of which a policy would hide rows.
std::string Postgres::Settings(const char* scope) const {
  std::string statements;
  for (const char* setting :
       {"statement_timeout = 0", "idle_in_transaction_session_timeout = 0", "TimeZone = 'UTC'",
        "DateStyle = 'ISO, MDY'", "IntervalStyle = 'postgres'", "extra_float_digits = 3",
        "bytea_output = 'hex'", "standard_conforming_strings = on",
        accepts_row_security_ ? "row_security = on" : "row_security = off"}) {
    statements += fmt::format("SET {} {}; ", scope, setting);
  }
  return version() < 170000 ? statements
                            : fmt::format("{}SET {} transaction_timeout = 0; ", statements, scope);
}

int Postgres::version() const {
  return PQ(serverVersion)(connection_.get());
}

bool Postgres::is_in_transaction() const {
  return PQ(transactionStatus)(connection_.get()) != PQTRANS_IDLE;
}

std::string Postgres::Literal(const std::string& text) {
  return text.find('\\') == std::string::npos ? Quoted(text, '\'')
                                              : "E" + Quoted(ReplaceAll(text, "\\", "\\\\"), '\'');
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
  // A connection failure, a shutdown, and a conflict with another transaction.
  if (state.starts_with("08") || state.starts_with("57P") || state.starts_with("40")) {
    throw TransientError("{}", message);
  }
  if (state == "55006") {
    throw TransientError("{} Another run or program is reading that slot, and must end first",
                         message);
  }
  if (OnOneLine(PQ(resultErrorField)(result, PG_DIAG_SOURCE_FUNCTION)) == "check_enable_rls") {
    message +=
        " Row-level security would hide rows from silt. Give its user BYPASSRLS. If source TABLE "
        "or SNAPSHOT is to load just the visible rows, add row_security=on to the connection.";
  }
  throw PostgresError(message, state);
}

// Behind a pooler, the session goes to other clients between two transactions. So nothing is set
// for longer than one. Statements that are sent together make a transaction.
std::vector<engine::Row> Postgres::Query(const std::string& sql) {
  const std::string settings = is_for_replication_ || is_in_transaction() ? "" : Settings("LOCAL");
  const Result result = Checked(PQ(exec)(connection_.get(), (settings + sql).c_str()));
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
  const std::string begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; " + Settings("LOCAL");
  Checked(PQ(exec)(connection_.get(), begin.c_str()));
}

schema::DataType Postgres::TypeOf(uint32_t oid, int32_t modifier) {
  if (const auto type = BuiltInType(oid, modifier)) {
    return *type;
  }
  if (const auto known = types_.find({oid, modifier}); known != types_.end()) {
    return known->second;
  }
  schema::DataType type{schema::TypeId::kString};
  for (const engine::Row& row :
       Query(fmt::format("SELECT t.typbasetype, t.typtypmod, coalesce(e.oid, 0) FROM pg_type t "
                         "LEFT JOIN pg_type e "
                         "ON e.typarray = t.oid AND e.typdelim = ',' WHERE t.oid = {}",
                         oid))) {
    if (row[0] != "0") {
      type = TypeOf(std::stoul(*row[0]), std::stoi(*row[1]));
    } else if (row[2] != "0") {
      type = schema::DataType::Array(TypeOf(std::stoul(*row[2]), modifier));
    }
  }
  return types_[{oid, modifier}] = type;
}

std::vector<project::ListedTable> Postgres::ListTables() {
  std::vector<project::ListedTable> tables;
  for (const engine::Row& row : Query(
           "SELECT nspname, relname, relkind IN ('r', 'p') AND NOT relispartition, "
           "pg_table_is_visible(c.oid) FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace "
           "WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND nspname <> 'information_schema' "
           "AND left(nspname, 3) <> 'pg_'")) {
    tables.push_back({{*row[0], *row[1]}, row[2] == "t", row[3] == "t"});
  }
  return tables;
}

std::string Postgres::TableSql(const std::vector<std::string>& name) {
  std::string quoted;
  for (const std::string& part : name) {
    quoted += (quoted.empty() ? "" : ".") + Quoted(part, '"');
  }
  return quoted;
}

std::vector<engine::Row> Postgres::AskCatalog(const std::string& question,
                                              const std::string& subject) {
  auto rows = batch_ ? batch_->Ask(*this, question, subject) : std::nullopt;
  return rows ? *std::move(rows)
              : Query("SET LOCAL jit = off; " +
                      ReplaceAll(question, "$1", Literal(subject) + "::text"));
}

std::shared_ptr<void> Postgres::UseBatch(std::shared_ptr<CatalogBatch> batch) {
  batch_ = std::move(batch);
  return {nullptr, [this](void* /*nothing*/) { batch_.reset(); }};
}

const std::string& Postgres::Database() {
  if (database_.empty()) {
    database_ = *Query("SELECT current_database()")[0][0];
  }
  return database_;
}

Origin Postgres::DescribeTable(const std::vector<std::string>& name) {
  const auto found = AskCatalog(kFindTable, TableSql(name));
  if (found.empty()) {
    throw Error("the database of {} has no table {}. Check its name and schema.", address_.name,
                Join(name, "."));
  }
  Origin origin{.table = {*found[0][1], *found[0][2]}};
  origin.name = Join(origin.table, ".");
  origin.sql = QuoteName(origin.table[0]) + "." + QuoteName(origin.table[1]);
  if (is_in_transaction()) {
    HoldTable(origin);
  }
  ReadCatalog(*this, *found[0][0], origin);
  return origin;
}

// A table that is rewritten after a snapshot was taken looks empty in that.
void Postgres::HoldTable(const Origin& origin) {
  if (!Query(fmt::format(
                 "SELECT FROM {0} LIMIT 0; SELECT FROM pg_class WHERE (oid = {1}::regclass OR oid "
                 "IN (SELECT relid FROM pg_partition_tree({1}::regclass))) AND relfilenode <> 0 "
                 "AND relfilenode <> pg_relation_filenode(oid)",
                 origin.sql, Literal(origin.sql)))
           .empty()) {
    throw TransientError("{} was rewritten as its snapshot began", origin.name);
  }
}

Origin Postgres::DescribeQuery(const std::string& query, bool /*needs_utc*/) {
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
    names.push_back(column.is_read ? QuoteName(column.name) : "NULL");
  }
  Query(fmt::format("COPY (SELECT {}{}) TO STDOUT", Join(names, ", "), rest));
  return [this](std::string& block) { return Receive(block, -1) > 0; };
}

// Every transaction holds a lock on its virtual id, which any user may see. A prepared one has
// none. A standby does not see those of its primary.
std::optional<std::vector<std::string>> Postgres::OpenTransactions() {
  std::vector<std::string> ids;
  for (const engine::Row& row : Query(
           "SELECT virtualxid FROM pg_locks l JOIN pg_stat_activity a USING (pid) "
           "WHERE granted AND locktype = 'virtualxid' AND pid <> pg_backend_pid() "
           "AND datname = current_database() AND usename IS NOT NULL "
           "UNION ALL SELECT 'prepared' FROM pg_prepared_xacts WHERE database = current_database() "
           "UNION ALL SELECT NULL WHERE pg_is_in_recovery()")) {
    if (!row[0]) {
      return std::nullopt;
    }
    ids.push_back(*row[0]);
  }
  return ids;
}

ServerClock Postgres::ReadClock() {
  const auto offset = [](int hours) {
    return fmt::format(
        "extract(epoch FROM timezone(reset_val, now() + '{0} hours') - "
        "timezone('UTC', now() + '{0} hours'))::int",
        hours);
  };
  return ServerClock::From(
      Query(fmt::format("SELECT ceil(extract(epoch FROM clock_timestamp()))::bigint, {}, {} "
                        "FROM pg_settings WHERE name = 'TimeZone'",
                        offset(-ServerClock::kHours), offset(ServerClock::kHours)))[0]);
}

std::optional<Counter> Postgres::CounterOf(const Origin& origin, const Column& column) {
  if (origin.table.empty()) {
    return std::nullopt;
  }
  const auto found = Query(
      fmt::format("SELECT CASE WHEN has_sequence_privilege(seqrelid, 'SELECT, USAGE') "
                  "THEN pg_sequence_last_value(seqrelid) END FROM pg_sequence "
                  "WHERE seqrelid = pg_get_serial_sequence({}, {})::regclass AND seqincrement > 0 "
                  "AND NOT pg_is_in_recovery()",
                  Literal(origin.sql), Literal(column.name)));
  if (found.empty() || !found[0][0]) {
    return std::nullopt;
  }
  return Counter{.last = std::stoll(*found[0][0]), .follows_rows = false};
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
    if (length == 0 && wait_ms == 0) {
      return 0;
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
