#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/engine.h"
#include "project/connection.h"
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
};

// One connection, used by one thread at a time. Its errors never hold the password. Those that may
// pass, such as a lost connection, are TransientErrors.
class Client {
 public:
  enum class Product : uint8_t { kPostgres, kMysql, kSqlite };

  virtual ~Client() = default;
  virtual Product product() const = 0;

  virtual std::string QuoteName(const std::string& name) = 0;
  // A literal for a value of that column, given as Query gives it for ValueOf.
  virtual std::string QuoteValue(const Column& column, const std::string& text) = 0;
  virtual std::string ValueOf(const Column& column) { return QuoteName(column.name); }

  // For small results.
  virtual std::vector<engine::Row> Query(const std::string& sql) = 0;
  // All that is read afterwards comes from one snapshot.
  virtual void BeginSnapshot() = 0;
  // Throws if there is no such table.
  virtual Origin DescribeTable(const std::vector<std::string>& name) = 0;
  virtual Origin DescribeQuery(const std::string& query) = 0;
  // The rows of SELECT columns `rest`, where that may start with a comma and more values. No other
  // call may be made until they have ended.
  virtual Spool::Fetch Stream(const Columns& columns, const std::string& rest) = 0;

  // The other transactions that are open and so may yet commit rows, where the database shows them.
  virtual std::vector<std::string> OpenTransactions() { return {}; }
};

// Relative paths start at `base_folder`.
// It is the one that Park has left in `warm`, if that still works.
std::shared_ptr<Client> Connect(const project::Address& address, const std::string& base_folder,
                                Warm* warm = nullptr);
// Ends its transaction, and leaves it for the next feed if there will be one.
void Park(const std::shared_ptr<Client>& client, Warm* warm);
// Throws UsageError if it is no database that silt knows.
Client::Product ProductOf(const project::Address& address);

std::unique_ptr<Client> ConnectSqlite(const project::Address& address,
                                      const std::string& base_folder);

// In brackets and with an alias, without a closing semicolon.
std::string AsSubquery(const std::string& query);
// `text` between two of `quote`, which is doubled within.
std::string Quoted(const std::string& text, char quote);

}  // namespace silt::sources::databases
