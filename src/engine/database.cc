#include "engine/database.h"

#include <malloc.h>

#include <future>

#include "base/units.h"
#include "duckdb/parallel/task_scheduler.hpp"
#include "duckdb/storage/buffer_manager.hpp"
#include "engine/client.h"
#include "engine/file_system.h"
#include "engine/functions.h"
#include "engine/relative_paths.h"
#include "engine/scan/catalog.h"
#include "engine/scan/plain_variants.h"
#include "engine/scan/table_entry.h"
#include "engine/scan/table_functions.h"
#include "engine/sql/dialect.h"
#include "engine/sql/parse.h"
#include "engine/workarounds.h"
#include "engine/write/file_writer.h"

namespace silt::engine {
namespace {

// DuckDB counts neither the program, nor the row groups that are being encoded, nor what its
// allocator keeps after it was freed.
void LimitMemory(duckdb::DBConfig& config, int64_t bytes) {
  duckdb::DBConfigOptions& options = config.options;
  options.maximum_memory = bytes - std::min(bytes / 4, 256 * kMebibyte);
  const int64_t kept = bytes / 32;
  config.SetOptionByName("allocator_flush_threshold",
                         fmt::format("{}B", std::min(kept, 128 * kMebibyte)));
  options.allocator_bulk_deallocation_flush_threshold =
      std::min<duckdb::idx_t>(options.allocator_bulk_deallocation_flush_threshold, kept);
}

}  // namespace

Database::Database(storage::Storage& storage, DatabaseOptions options,
                   const CatalogMaker& make_catalog)
    : storage_(storage), options_(std::move(options)) {
  warehouse_.root = options_.warehouse;
  warehouse_.base_folder = options_.base_folder;
  warehouse_.stored_views = std::make_unique<StoredViews>(storage, options_.warehouse);
  warehouse_.catalog = make_catalog(*this);
}

Database::~Database() = default;

std::string Database::Version() {
  return duckdb::DuckDB::LibraryVersion();
}

void Database::DefineTableFunction(std::string name, TableFunction function) {
  SILT_CHECK(!duckdb_);
  table_functions_[std::move(name)] = std::move(function);
}

void Database::DefineMacro(std::string name, std::string statement) {
  macros_[std::move(name)] = std::move(statement);
}

std::shared_ptr<duckdb::DatabaseInstance> Database::Open() {
  const std::scoped_lock lock(mutex_);
  if (!duckdb_) {
    duckdb_ = Start();
    full_memory_bytes_ = static_cast<int64_t>(duckdb_->instance->config.options.maximum_memory);
    memory_limit_bytes_ = full_memory_bytes_;
    ApplyMemoryLimit();
  }
  return {duckdb_, duckdb_->instance.get()};
}

std::shared_ptr<duckdb::DuckDB> Database::Start() {
  // DuckDB compiles its grammar and its keywords on first use, which can go on while it starts.
  auto grammar = std::async(std::launch::async, [] { NewParser().ParseQuery("USE warm"); });
  duckdb::DBConfig config;
  config.SetOptionByName("autoinstall_known_extensions", false);
  config.SetOptionByName("autoload_known_extensions", false);
  config.SetOptionByName("enable_external_file_cache", false);
  config.SetOptionByName("preserve_insertion_order", false);
  // So that SQL which was written for DuckDB 1 means what it did.
  config.SetOptionByName("error_on_division_by_zero", false);
  config.SetOptionByName("lambda_syntax", "ENABLE_SINGLE_ARROW");
  config.SetOptionByName("regex_match_operator_semantics", "full");
  config.SetOptionByName("table_function_identifier_conversion", "ENABLE_IMPLICIT_STRING");
  // A join on this few keys hands them to the scan, which skips files that lie between them.
  config.SetOptionByName("dynamic_or_filter_threshold", duckdb::Value::UBIGINT(512));
  // DuckDB makes this folder when it first spills, and removes it. An instance from before a
  // restart may still be using its own.
  config.options.temporary_directory = scratch_.NewFolder();
  // DuckDB's asynchronous file writer can deadlock when a query fails with a write under way.
  config.options.async_threads = 0;
  if (options_.threads) {
    config.options.maximum_threads = *options_.threads;
  }
  if (options_.memory_limit_bytes) {
    LimitMemory(config, *options_.memory_limit_bytes);
  }
  auto started = std::make_shared<duckdb::DuckDB>(nullptr, &config);
  duckdb::DatabaseInstance& instance = *started->instance;
  duckdb::ExtensionLoader loader(instance, "silt");
  instance.GetFileSystem().RegisterSubSystem(MakeStorageFileSystem(storage_));
  instance.GetFileSystem().RegisterSubSystem(MakeRelativeFileSystem(options_.base_folder));
  InstallWorkarounds(instance.config, loader);
  RegisterCatalog(instance);
  RegisterPlainVariants(instance);
  RegisterScanFunction(loader);
  RegisterScalarFunctions(loader);
  RegisterFileWriter(loader);
  RegisterTableFunctions(*this, loader);
  grammar.wait();

  const auto result = duckdb::Connection(instance).Query(
      fmt::format("SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian'; "
                  "ATTACH '' AS {0} (TYPE {0})",
                  kCatalogName));
  if (result->HasError()) {
    throw Error("cannot start DuckDB: {}", result->GetError());
  }
  return started;
}

void Database::Restart() {
  const std::scoped_lock lock(mutex_);
  duckdb_.reset();
  malloc_trim(0);
}

std::shared_ptr<void> Database::BeginBatch(bool spills_early) {
  const auto count = [this, spills_early](int step) {
    const std::scoped_lock lock(mutex_);
    batches_ += step;
    has_overlapped_ = has_overlapped_ || batches_ > 1;
    early_spillers_ += spills_early ? step : 0;
    ApplyMemoryLimit();
  };
  count(1);
  return {nullptr, [count](void* /*nothing*/) { count(-1); }};
}

void Database::ApplyMemoryLimit() {
  if (!duckdb_) {
    return;
  }
  duckdb::DatabaseInstance& instance = *duckdb_->instance;
  const int64_t threads = duckdb::TaskScheduler::GetScheduler(instance).NumberOfThreads();
  const int64_t low = early_spillers_ * std::max<int64_t>(512, 128 * threads) * kMebibyte;
  const int64_t limit = early_spillers_ > 0 && early_spillers_ == batches_
                            ? std::min(low, full_memory_bytes_)
                            : full_memory_bytes_;
  if (limit == memory_limit_bytes_) {
    return;
  }
  try {
    duckdb::BufferManager::GetBufferManager(instance).SetMemoryLimit(limit);
  } catch (const duckdb::Exception&) {
    return;  // More than that is in use, so the higher limit stays.
  }
  instance.config.options.maximum_memory = limit;
  memory_limit_bytes_ = limit;
}

void Database::Cancel() {
  is_cancelled_ = true;
  const std::scoped_lock lock(clients_mutex_);
  for (const Client* client : clients_) {
    client->open_connection()->Interrupt();
  }
}

}  // namespace silt::engine
