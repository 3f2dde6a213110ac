// SQLite, whose columns may hold values of any type.

#include <sqlite3.h>

#include <cmath>

#include "base/clock.h"
#include "base/shared_library.h"
#include "base/strings.h"
#include "engine/sql/definitions.h"
#include "sources/databases/client.h"
#include "storage/path.h"

#define SQLITE(name) SILT_FROM_LIBRARY(SqliteLibrary, sqlite3_##name)

namespace silt::sources::databases {
namespace {

using schema::TypeId;

const SharedLibrary& SqliteLibrary() {
  static const SharedLibrary kLibrary("libsqlite3.so.0");
  return kLibrary;
}

// Nothing where the declaration leaves it to the values.
std::optional<schema::DataType> DeclaredType(const std::string& declared) {
  const auto has = [&](const char* part) { return declared.find(part) != std::string::npos; };
  if ((has("DECIMAL") || has("NUMERIC")) && has("(")) {
    try {
      engine::TokenReader reader(declared);
      return engine::ReadType(reader);
    } catch (const engine::SqlError&) {
      return std::nullopt;
    }
  }
  for (const auto& [part, id] : {std::pair("INT", TypeId::kLong),
                                 {"CHAR", TypeId::kString},
                                 {"CLOB", TypeId::kString},
                                 {"TEXT", TypeId::kString},
                                 {"BLOB", TypeId::kBinary},
                                 {"REAL", TypeId::kDouble},
                                 {"FLOA", TypeId::kDouble},
                                 {"DOUB", TypeId::kDouble},
                                 {"BOOL", TypeId::kBoolean},
                                 {"TIMESTAMP", TypeId::kTimestampNtz},
                                 {"DATETIME", TypeId::kTimestampNtz},
                                 {"DATE", TypeId::kDate}}) {
    if (has(part)) {
      return schema::DataType{id};
    }
  }
  return std::nullopt;
}

// The SQL function silt_instant gives a time in one spelling and in UTC, and leaves other values as
// they are.
void SpellInstant(sqlite3_context* call, int /*count*/, sqlite3_value** values) {
  const auto time = SQLITE(value_type)(values[0]) == SQLITE_TEXT
                        ? ParseIsoTime(reinterpret_cast<const char*>(SQLITE(value_text)(values[0])))
                        : std::nullopt;
  if (time) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    SQLITE(result_text)(call, FormatIsoTime(time->micros).c_str(), -1, SQLITE_TRANSIENT);
  } else {
    SQLITE(result_value)(call, values[0]);
  }
}

// SQLite keeps a decimal as a double, so arithmetic leaves noise far below its last digit.
std::string SpellReal(double value, const schema::DataType& type) {
  if (type.id == TypeId::kDecimal) {
    const double units = value * std::pow(10.0, type.scale);
    const double noise = std::abs(units - std::round(units));
    std::string shortest = fmt::format("{}", value);
    const size_t point = std::min(shortest.find('.'), shortest.size());
    const bool fits = shortest.find('e') == std::string::npos &&
                      std::cmp_less_equal(shortest.size() - point, type.scale + 1);
    return !fits && noise < std::max(1e-4, std::abs(units) * 1e-14)
               ? fmt::format("{:.{}f}", value, type.scale)
               : shortest;
  }
  return fmt::format("{}", value);
}

class Sqlite final : public Client {
 public:
  Sqlite(const project::Address& address, const std::string& base_folder)
      : name_(address.name), file_(address.Part("database")) {
    constexpr int kLockWaitMillis = 5000;
    sqlite3* handle = nullptr;
    const int code = SQLITE(open_v2)(storage::Resolve(base_folder, file_).c_str(), &handle,
                                     SQLITE_OPEN_READONLY, nullptr);
    database_.reset(handle, SQLITE(close_v2));
    if (code != SQLITE_OK) {
      throw Error("cannot open {}. Check the connection {} in silt.yaml.", file_, address.name);
    }
    SQLITE(busy_timeout)(handle, kLockWaitMillis);
    // Else the name of a column that is not there would be taken for a string.
    SQLITE(db_config)(handle, SQLITE_DBCONFIG_DQS_DML, 0, nullptr);
    SQLITE(create_function)(handle, "silt_instant", 1, SQLITE_UTF8 | SQLITE_DETERMINISTIC, nullptr,
                            SpellInstant, nullptr, nullptr);
  }

  Product product() const override { return Product::kSqlite; }
  const std::string& name() const override { return name_; }
  std::string QuoteName(const std::string& name) override { return Quoted(name, '"'); }
  // Only the literal tells 1 from '1', and holds all digits of a real.
  std::string ValueOf(const Column& column) override {
    return "quote(" + QuoteName(column.name) + ")";
  }
  std::string QuoteValue(const Column& /*column*/, const std::string& text) override {
    if (text.starts_with('\'') && text.size() > 1) {
      return Quoted(ReplaceAll(text.substr(1, text.size() - 2), "''", "'"), '\'');
    }
    const bool is_number = text.find_first_not_of("0123456789+-.e") == std::string::npos;
    return is_number && !text.empty() ? "(" + text + ")" : Quoted(text, '\'');
  }
  std::optional<std::string> InOrder(const Column& /*column*/, const std::string& value,
                                     bool /*is_literal*/) override {
    return "silt_instant(" + value + ")";
  }

  std::vector<engine::Row> Query(const std::string& sql) override {
    std::vector<engine::Row> rows;
    for (const Statement statement = Prepare(sql); Step(statement);) {
      engine::Row& row = rows.emplace_back(SQLITE(column_count)(statement.get()));
      for (int i = 0; i < std::ssize(row); ++i) {
        if (SQLITE(column_type)(statement.get(), i) != SQLITE_NULL) {
          row[i] = BytesOf(statement, i);
        }
      }
    }
    return rows;
  }

  void BeginSnapshot() override { Query("BEGIN"); }

  std::vector<project::ListedTable> ListTables() override {
    std::vector<project::ListedTable> tables;
    for (const engine::Row& row :
         Query("SELECT name, type = 'table' FROM pragma_table_list WHERE schema = 'main' "
               "AND substr(name, 1, 7) <> 'sqlite_'")) {
      tables.push_back({{*row[0]}, row[1] == "1"});
    }
    return tables;
  }

  Origin DescribeTable(const std::vector<std::string>& name) override {
    Origin origin = Describe(Join(name, "."), QuoteName(name.back()));
    origin.table = name;
    for (const engine::Row& row :
         Query(fmt::format("SELECT name FROM pragma_table_info({}) WHERE pk > 0 ORDER BY pk",
                           Quoted(name.back(), '\'')))) {
      origin.primary_key.push_back(*row[0]);
    }
    // A primary key may hold NULL, unless it is the row's id, which has no index.
    if (!origin.primary_key.empty() &&
        Query(fmt::format("SELECT 1 FROM pragma_table_info({0}) c, pragma_index_list({0}) i "
                          "WHERE c.pk > 0 AND NOT c.\"notnull\" AND i.origin = 'pk'",
                          Quoted(name.back(), '\'')))
            .empty()) {
      origin.unique_keys = {origin.primary_key};
    }
    return origin;
  }

  Origin DescribeQuery(const std::string& query, bool /*needs_utc*/) override {
    return Describe("the query", AsSubquery(query));
  }

  // There is one writer at a time, so values that are taken while writing commit in their order.
  std::optional<std::vector<std::string>> OpenTransactions() override {
    return std::vector<std::string>();
  }

  ServerClock ReadClock() override {
    const auto offset = [](int hours) {
      return fmt::format(
          "unixepoch('now', '{0} hours', 'localtime') - unixepoch('now', '{0} hours')", hours);
    };
    return ServerClock::From(
        Query(fmt::format("SELECT unixepoch() + 1, {}, {}", offset(-ServerClock::kHours),
                          offset(ServerClock::kHours)))[0]);
  }

  std::optional<Counter> CounterOf(const Origin& origin, const Column& column) override {
    if (origin.primary_key != std::vector{column.name} ||
        Query("SELECT 1 FROM sqlite_master WHERE name = 'sqlite_sequence'").empty()) {
      return std::nullopt;
    }
    const auto found = Query("SELECT seq FROM sqlite_sequence WHERE name COLLATE NOCASE = " +
                             Quoted(origin.table.back(), '\''));
    return found.empty() ? std::nullopt : std::optional(Counter{engine::IntegerOf(found[0][0])});
  }

  Spool::Fetch Stream(const Columns& columns, const std::string& rest) override {
    std::vector<std::string> names;
    for (const Column& column : columns) {
      names.push_back(column.is_read ? QuoteName(column.name) : "NULL");
    }
    return [this, columns,
            statement = Prepare("SELECT " + Join(names, ", ") + rest)](std::string& block) {
      if (!Step(statement)) {
        return false;
      }
      for (int i = 0; i < SQLITE(column_count)(statement.get()); ++i) {
        const int type = SQLITE(column_type)(statement.get(), i);
        const bool is_column = i < std::ssize(columns);
        if (type == SQLITE_NULL) {
          AddNull(block);
        } else if (type == SQLITE_BLOB || (is_column && columns[i].type.id == TypeId::kBinary)) {
          AddBinary(block, BytesOf(statement, i));
        } else if (type == SQLITE_FLOAT && is_column) {
          AddField(block, SpellReal(SQLITE(column_double)(statement.get(), i), columns[i].type));
        } else {
          AddField(block, BytesOf(statement, i));
        }
      }
      EndLine(block);
      return true;
    };
  }

 private:
  using Statement = std::shared_ptr<sqlite3_stmt>;

  [[noreturn]] void Fail(int code) const {
    const std::string message = SQLITE(errmsg)(database_.get());
    if (code == SQLITE_BUSY || code == SQLITE_LOCKED) {
      throw TransientError("{}: {}", file_, message);
    }
    throw Error("{}: {}", file_, message);
  }

  Statement Prepare(const std::string& sql) const {
    sqlite3_stmt* statement = nullptr;
    if (const int code =
            SQLITE(prepare_v2)(database_.get(), sql.c_str(), -1, &statement, nullptr)) {
      Fail(code);
    }
    return {statement, SQLITE(finalize)};
  }

  bool Step(const Statement& statement) const {
    const int code = SQLITE(step)(statement.get());
    if (code != SQLITE_ROW && code != SQLITE_DONE) {
      Fail(code);
    }
    return code == SQLITE_ROW;
  }

  static std::string_view BytesOf(const Statement& statement, int index) {
    const void* bytes = SQLITE(column_type)(statement.get(), index) == SQLITE_BLOB
                            ? SQLITE(column_blob)(statement.get(), index)
                            : SQLITE(column_text)(statement.get(), index);
    return {static_cast<const char*>(bytes),
            static_cast<size_t>(SQLITE(column_bytes)(statement.get(), index))};
  }

  schema::DataType TypeOfValues(const std::string& column, const std::string& from) {
    const engine::Row row = Query(fmt::format(
        "SELECT group_concat(DISTINCT typeof({0})), max({0} NOT BETWEEN -9007199254740992 AND "
        "9007199254740992 AND typeof({0}) = 'integer') FROM {1} WHERE {0} IS NOT NULL",
        QuoteName(column), from))[0];
    if (row[0] == "integer" || row[0] == "blob") {
      return {row[0] == "blob" ? TypeId::kBinary : TypeId::kLong};
    }
    const bool is_real = row[0] == "real" || row[0] == "real,integer" || row[0] == "integer,real";
    return {is_real && row[1] == "0" ? TypeId::kDouble : TypeId::kString};
  }

  Origin Describe(const std::string& name, const std::string& from) {
    Origin origin{name, from};
    const Statement statement = Prepare("SELECT * FROM " + from);
    for (int i = 0; i < SQLITE(column_count)(statement.get()); ++i) {
      const std::string column = SQLITE(column_name)(statement.get(), i);
      const char* declared = SQLITE(column_decltype)(statement.get(), i);
      const auto type = DeclaredType(Upper(declared != nullptr ? declared : ""));
      origin.columns.push_back({column, type ? *type : TypeOfValues(column, from)});
    }
    return origin;
  }

  std::string name_;
  std::string file_;
  std::shared_ptr<sqlite3> database_;
};

}  // namespace

std::unique_ptr<Client> ConnectSqlite(const project::Address& address,
                                      const std::string& base_folder) {
  return std::make_unique<Sqlite>(address, base_folder);
}

}  // namespace silt::sources::databases
