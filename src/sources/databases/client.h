#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "engine/session.h"
#include "project/connection.h"
#include "project/table_set.h"
#include "sources/databases/spool.h"
#include "sources/source.h"

namespace silt::sources::databases {

// A table or a query of a database.
struct Origin {
  std::string name;  // For messages.
  std::string sql;   // To follow FROM.
  Columns columns;
  std::vector<std::string> primary_key;
  // A table's own name, with its schema.
  std::vector<std::string> table;
  // Sets of columns that hold no NULL, and in which no two rows are equal at any moment. If the
  // primary key is one, it comes first.
  std::vector<std::vector<std::string>> unique_keys;
  // A name for each file of the table, where the server shows them. The table's own comes first.
  std::vector<std::string> storage;
  // What the values depend on beside the rows, each under a name that suits a message, such as "the
  // value 'new' of the enum state". While none of these changes or goes, neither do the values.
  std::map<std::string, std::string> facts;
};

// The server's time, and how far its own zone is ahead of UTC some hours before and after that.
struct ServerClock {
  static constexpr int kHours = 3;

  int64_t now_micros = 0;
  int64_t offset_before_micros = 0;
  int64_t offset_after_micros = 0;

  // From a row of the three, in seconds.
  static ServerClock From(const engine::Row& row);
};

// What hands out a column's numbers.
struct Counter {
  int64_t last = 0;
  // Whether it moves past the numbers that writers choose for themselves.
  bool follows_rows = true;
};

// One connection, used by one thread at a time. Its errors never hold the password. Those that may
// pass, such as a lost connection, are TransientErrors.
class Client {
 public:
  enum class Product : uint8_t { kPostgres, kMysql, kSqlite };

  virtual ~Client() = default;
  virtual Product product() const = 0;
  // That of its connection in silt.yaml.
  virtual const std::string& name() const = 0;

  virtual std::string QuoteName(const std::string& name) = 0;
  // A literal for a value of that column, given as Query gives it for ValueOf.
  virtual std::string QuoteValue(const Column& column, const std::string& text) = 0;
  virtual std::string ValueOf(const Column& column) { return QuoteName(column.name); }
  // If the column may hold times that do not compare as they should: SQL that gives `value` as text
  // in UTC. That is the column or, if `is_literal`, what QuoteValue has given for it.
  virtual std::optional<std::string> InOrder(const Column& /*column*/, const std::string& /*value*/,
                                             bool /*is_literal*/) {
    return std::nullopt;
  }
  // SQL for whether the column is NULL as silt reads it.
  virtual std::string IsNull(const Column& column) { return QuoteName(column.name) + " IS NULL"; }

  // For small results.
  virtual std::vector<engine::Row> Query(const std::string& sql) = 0;
  // All that is read afterwards comes from one snapshot.
  virtual void BeginSnapshot() = 0;
  // Those of the server's own schemas are left out.
  virtual std::vector<project::ListedTable> ListTables() = 0;
  // Throws if there is no such table.
  virtual Origin DescribeTable(const std::vector<std::string>& name) = 0;
  // With `needs_utc`, it must run in UTC, as when silt has put times into it.
  virtual Origin DescribeQuery(const std::string& query, bool needs_utc) = 0;
  // The rows of SELECT columns `rest`, where that may start with a comma and more values. No other
  // call may be made until they have ended.
  virtual Spool::Fetch Stream(const Columns& columns, const std::string& rest) = 0;

  // The other transactions that are open and so may yet commit rows. Nothing if the server does not
  // show them. One that has been prepared is "prepared". An id that ends in a slash stands for all
  // that start with it.
  virtual std::optional<std::vector<std::string>> OpenTransactions() = 0;
  virtual ServerClock ReadClock() = 0;
  // Nothing if the column has none, or if the user may not see it.
  virtual std::optional<Counter> CounterOf(const Origin& origin, const Column& column) = 0;
};

// The idle connections of a run, so that it has no more than it uses at a time, however many tables
// it reads. Threads may share it.
class ClientPool {
 public:
  // Null if there is none with this name.
  std::shared_ptr<Client> Take(const std::string& name);
  void Put(std::shared_ptr<Client> client);
  void Clear();

 private:
  std::mutex mutex_;
  std::multimap<std::string, std::shared_ptr<Client>> idle_;
};

// Relative paths start at `base_folder`. It is one from the pool, if that has one that still works.
std::shared_ptr<Client> Connect(const project::Address& address, const std::string& base_folder,
                                ClientPool* pool = nullptr);
// Ends its transaction, and gives it to the pool if there is one. It must not be used afterwards.
void Park(const std::shared_ptr<Client>& client, ClientPool* pool);
// Throws UsageError if it is no database that silt knows.
Client::Product ProductOf(const project::Address& address);

std::unique_ptr<Client> ConnectSqlite(const project::Address& address,
                                      const std::string& base_folder);

// In brackets and with an alias, without a closing semicolon.
std::string AsSubquery(const std::string& query);
// `text` between two of `quote`, which is doubled within.
std::string Quoted(const std::string& text, char quote);

}  // namespace silt::sources::databases
