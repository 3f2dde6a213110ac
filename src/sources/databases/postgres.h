#pragma once

#include <map>
#include <memory>

#include "sources/databases/catalog_batch.h"
#include "sources/databases/client.h"

struct pg_conn;
struct pg_result;

namespace silt::sources::databases {

class PostgresError : public Error {
 public:
  PostgresError(std::string_view message, std::string code)
      : Error("{}", message), state(std::move(code)) {}
  std::string state;  // Its SQLSTATE.
};

class Postgres final : public Client {
 public:
  // A connection for replication takes those commands too.
  explicit Postgres(project::Address address, bool is_for_replication = false);

  Product product() const override { return Product::kPostgres; }
  const std::string& name() const override { return address_.name; }
  std::string QuoteName(const std::string& name) override { return Quoted(name, '"'); }
  std::string QuoteValue(const Column& /*column*/, const std::string& text) override {
    return Literal(text);
  }
  std::vector<engine::Row> Query(const std::string& sql) override;
  void BeginSnapshot() override;
  std::vector<project::ListedTable> ListTables() override;
  Origin DescribeTable(const std::vector<std::string>& name) override;
  Origin DescribeQuery(const std::string& query, bool needs_utc) override;
  Spool::Fetch Stream(const Columns& columns, const std::string& rest) override;
  std::optional<std::vector<std::string>> OpenTransactions() override;
  ServerClock ReadClock() override;
  std::optional<Counter> CounterOf(const Origin& origin, const Column& column) override;

  const project::Address& address() const { return address_; }
  static std::string Literal(const std::string& text);
  static std::string TableSql(const std::vector<std::string>& name);
  // In the question, $1 is text that stands for a table: its oid, or its name as in SQL.
  std::vector<engine::Row> AskCatalog(const std::string& question, const std::string& subject);
  // The batch answers those, for as long as the result lives.
  [[nodiscard]] std::shared_ptr<void> UseBatch(std::shared_ptr<CatalogBatch> batch);
  const std::string& Database();
  bool is_in_transaction() const;
  int version() const;  // As in 180001.
  schema::DataType TypeOf(uint32_t oid, int32_t modifier);

  // After a command that starts a COPY. Adds its next message to `bytes` and returns its length, or
  // 0 if none has come within the time, or -1 at the end. With no time, it reads nothing more.
  int Receive(std::string& bytes, int wait_ms);
  void Send(std::string_view bytes);
  // Ends a COPY in both directions, and waits until the server has taken in all that was sent.
  void EndCopy();

 private:
  using Result = std::shared_ptr<pg_result>;

  std::string Settings(const char* scope) const;
  void HoldTable(const Origin& origin);
  Result Checked(pg_result* result) const;
  [[noreturn]] void FailOnConnection() const;
  void FinishCommand() const;

  project::Address address_;
  bool is_for_replication_;
  bool accepts_row_security_ = false;
  std::shared_ptr<pg_conn> connection_;
  std::shared_ptr<CatalogBatch> batch_;
  std::string database_;
  std::map<std::pair<uint32_t, int32_t>, schema::DataType> types_;
};

}  // namespace silt::sources::databases
