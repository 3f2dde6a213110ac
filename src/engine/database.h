#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <shared_mutex>
#include <string>

#include "engine/relation.h"
#include "engine/scratch.h"
#include "engine/warehouse.h"

namespace duckdb {
class DatabaseInstance;
class DuckDB;
}  // namespace duckdb

namespace silt::engine {

class Client;
class Session;

struct DatabaseOptions {
  std::string warehouse;    // Absolute.
  std::string base_folder;  // Where relative paths start.
  std::optional<int> threads;
  std::optional<int64_t> memory_limit_bytes;
  std::optional<int64_t> now_micros;  // Fixes current_timestamp.
  bool tracks_progress = false;
  bool builds_indexes = true;  // If not, it only uses those that there are.
};

struct Argument {
  std::optional<std::string> text;
  bool is_integer = false;
};
using TableFunction = std::function<Expansion(Session&, const std::vector<Argument>&)>;

// What all sessions of a process share: the catalog, and one DuckDB with its memory limit and its
// threads. DuckDB is opened on first use. The Define calls must come before that; any thread may
// make the others. It must outlive its sessions.
class Database {
 public:
  using CatalogMaker = std::function<std::unique_ptr<lake::Catalog>(Database&)>;

  Database(storage::Storage& storage, DatabaseOptions options, const CatalogMaker& make_catalog);
  Database(const Database&) = delete;
  Database& operator=(const Database&) = delete;
  ~Database();

  // The version of DuckDB.
  static std::string Version();

  storage::Storage& storage() const { return storage_; }
  const DatabaseOptions& options() const { return options_; }
  SharedWarehouse& warehouse() { return warehouse_; }
  // A folder on the local disk that is removed with the database.
  const std::string& scratch_folder() const { return scratch_.folder(); }

  void DefineTableFunction(std::string name, TableFunction function);
  // `statement` is its CREATE MACRO, and `name` is in lower case.
  void DefineMacro(std::string name, std::string statement);
  const std::map<std::string, TableFunction>& table_functions() const { return table_functions_; }
  const std::map<std::string, std::string>& macros() const { return macros_; }

  // Opens DuckDB if need be.
  std::shared_ptr<duckdb::DatabaseInstance> Open();
  // Sessions that connect from now on get a new DuckDB, which frees what the old one keeps of
  // finished queries. The old one ends with its last session.
  void Restart();

  // Counts a batch as under way for as long as the result lives. While all such batches spill
  // early, the memory limit is low, so that they take little memory however large they are.
  [[nodiscard]] std::shared_ptr<void> BeginBatch(bool spills_early);
  // The limit as it is now. DuckDB must be open.
  int64_t memory_limit_bytes() const { return memory_limit_bytes_; }
  int batches_under_way() const { return batches_; }
  // Held while indexes are built.
  std::mutex& index_mutex() { return index_mutex_; }

  // Makes every later statement of every session fail, and likely those under way. Calling it again
  // makes sure.
  void Cancel();
  bool is_cancelled() const { return is_cancelled_; }

 private:
  friend class Client;

  std::shared_ptr<duckdb::DuckDB> Start();
  void ApplyMemoryLimit();

  storage::Storage& storage_;
  DatabaseOptions options_;
  ScratchSpace scratch_;
  std::map<std::string, TableFunction> table_functions_;
  std::map<std::string, std::string> macros_;
  SharedWarehouse warehouse_;

  std::mutex mutex_;
  std::shared_ptr<duckdb::DuckDB> duckdb_;
  int64_t full_memory_bytes_ = 0;
  std::atomic<int64_t> memory_limit_bytes_ = 0;
  std::atomic<int> batches_ = 0;
  int early_spillers_ = 0;
  std::atomic<bool> has_overlapped_ = false;  // Whether two batches have been under way at once.

  std::mutex index_mutex_;
  std::mutex clients_mutex_;
  std::set<Client*> clients_;  // Those that are connected.
  std::atomic<bool> is_cancelled_ = false;
  // A statement holds it shared or, if it needs all of the memory, exclusively.
  std::shared_mutex statement_gate_;
};

}  // namespace silt::engine
