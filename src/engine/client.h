#pragma once

#include <atomic>
#include <exception>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <variant>
#include <vector>

#include "base/hash.h"
#include "duckdb.hpp"
#include "duckdb/main/settings.hpp"
#include "duckdb/planner/bound_statement.hpp"
#include "engine/index/policy.h"
#include "engine/session.h"

namespace silt::engine {

class FileWriteJob;

// The schema of the warehouse's catalog under which Relations are named.
inline constexpr std::string_view kRelationSchemaPrefix = "__relation_";

// A query's result, with a hidden column after `columns`.
struct HeldRows {
  schema::Schema columns;
  std::string hidden_name;
  std::shared_ptr<duckdb::ColumnDataCollection> rows;
};

using RelationSource = std::variant<std::shared_ptr<const ScanSpec>, std::shared_ptr<RowProducer>,
                                    std::shared_ptr<const HeldRows>, std::string>;

// The error of a query's result, whose parts DuckDB has packed into JSON.
duckdb::ErrorData Decoded(const duckdb::ErrorData& error);

// A session's connection to DuckDB, and the state that silt's parts inside DuckDB keep for it.
// Internal to the engine.
class Client {
 public:
  Client(Database& database, Session& session);
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client();

  // The client whose connection this is. Null for a connection that belongs to no session.
  static Client* Find(duckdb::optional_ptr<duckdb::ClientContext> context);
  // The same where there must be one.
  static Client& Of(duckdb::optional_ptr<duckdb::ClientContext> context);

  Database& database() { return database_; }
  Session& session() { return session_; }
  storage::Storage& storage() { return database_.storage(); }
  Warehouse& warehouse() { return warehouse_; }

  // Both open DuckDB if need be.
  duckdb::DatabaseInstance& instance();
  duckdb::Connection& connection();
  // Null until DuckDB is open. Any thread may ask.
  duckdb::Connection* open_connection() const { return open_connection_; }

  // Changes one of DuckDB's settings for this connection alone.
  template <typename Setting>
  void Set(bool value) {
    duckdb::Settings::Set(*connection().context, Setting::SettingIndex, duckdb::SetScope::SESSION,
                          duckdb::Value::BOOLEAN(value));
  }

  // See Session::RunAlone.
  bool RunAlone();
  // Waits until a statement may run, and lets it for as long as the result lives.
  [[nodiscard]] std::shared_ptr<void> Admit();

  // Respells `sql` for DuckDB, and drops what the statement before it left behind.
  std::string Begin(std::string_view sql);
  std::string Respell(std::string_view sql);
  // Hands `use` the query's plan as it is bound, unless the query is made of several statements.
  void Bind(std::string_view query, const std::function<void(duckdb::BoundStatement&)>& use);
  // Throws for a failure of `respelled`, which was made from `sql`.
  [[noreturn]] void Fail(const duckdb::ErrorData& error, std::string_view sql,
                         std::string_view respelled);

  // DuckDB turns exceptions into text. Code that it calls runs through here, so that Fail can
  // throw the exception itself.
  template <typename Body>
  auto Guard(const Body& body) {
    try {
      return body();
    } catch (const Error& error) {
      Remember(std::current_exception());
      throw duckdb::InvalidInputException(std::string(error.what()));
    }
  }

  // Keeps an object alive until the next statement begins.
  template <typename T>
  T& KeepForStatement(std::shared_ptr<T> object) {
    statement_objects_.push_back(object);
    return *object;
  }

  Relation AddRelation(RelationSource source, std::string_view name);
  const RelationSource* FindRelation(const std::string& schema) const;
  // Null goes back to the clock of the database's options.
  void SetClock(std::optional<int64_t> micros);
  int64_t NextId() { return ++last_id_; }

  // The catalog's entries for schemas, by name. They refer to this client.
  std::map<std::string, std::shared_ptr<void>> schemas;
  std::mutex schemas_mutex;
  std::map<std::string, FunctionFacts> known_functions;
  IndexUse index_use;
  FileWriteJob* write_job = nullptr;
  // While it is set, it is told each file that DuckDB has finished writing, with its digest.
  std::function<void(const std::string& location, const Digest& digest)> on_file_written;
  std::atomic<int64_t> files_opened = 0;

 private:
  void Connect();
  void Remember(std::exception_ptr error);

  Database& database_;
  Session& session_;
  Warehouse warehouse_;
  int64_t last_id_ = 0;
  std::optional<int64_t> clock_micros_;
  std::map<std::string, RelationSource> relations_;
  std::mutex error_mutex_;
  std::exception_ptr first_error_;
  bool runs_alone_ = false;
  std::vector<std::shared_ptr<void>> statement_objects_;
  std::unique_ptr<duckdb::Connection> connection_;
  std::atomic<duckdb::Connection*> open_connection_ = nullptr;
};

}  // namespace silt::engine
