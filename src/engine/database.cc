#include "engine/database.h"

#include <filesystem>
#include <future>

#include "base/ids.h"
#include "base/strings.h"
#include "base/units.h"
#include "duckdb/main/client_context_state.hpp"
#include "duckdb/main/extension/extension_loader.hpp"
#include "duckdb/parser/parser.hpp"
#include "duckdb/planner/binder.hpp"
#include "duckdb/transaction/meta_transaction.hpp"
#include "engine/catalog.h"
#include "engine/checkpoint_codec.h"
#include "engine/dialect.h"
#include "engine/file_system.h"
#include "engine/file_writer.h"
#include "engine/functions.h"
#include "engine/parse.h"
#include "engine/quote.h"
#include "engine/relative_paths.h"
#include "engine/table_entry.h"
#include "engine/table_functions.h"
#include "engine/tokens.h"
#include "engine/workarounds.h"

namespace silt::engine {
namespace {

// current_timestamp and its kin give the time at which the transaction began.
class FixedClock final : public duckdb::ClientContextState {
 public:
  explicit FixedClock(const std::optional<int64_t>& micros) : micros_(micros) {}
  void TransactionBegin(duckdb::MetaTransaction& transaction,
                        duckdb::ClientContext& /*context*/) override {
    if (micros_) {
      transaction.start_timestamp = duckdb::timestamp_t(*micros_);
    }
  }

 private:
  const std::optional<int64_t>& micros_;
};

std::string NewScratchFolder() {
  const char* configured = std::getenv("TMPDIR");
  const bool is_set = configured != nullptr && *configured != '\0';
  return std::filesystem::absolute(is_set ? configured : "/tmp") / ("silt-" + NewId());
}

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

// Respelling keeps lines where they are, so the start of the line is known in the original too.
size_t OriginalOffset(std::string_view sql, std::string_view respelled, size_t offset) {
  size_t start = 0;
  for (int line = LineAt(respelled, offset); line > 1; --line) {
    start = std::min(sql.find('\n', start), sql.size() - 1) + 1;
  }
  const size_t column = offset - (respelled.substr(0, offset).rfind('\n') + 1);
  return std::min({start + column, sql.find('\n', start), sql.size()});
}

}  // namespace

duckdb::ErrorData Decoded(const duckdb::ErrorData& error) {
  return error.RawMessage().starts_with("{\"") && error.Message() == error.RawMessage()
             ? duckdb::ErrorData(error.RawMessage())
             : error;
}

Database::Database(storage::Storage& storage, EngineOptions options)
    : storage_(storage),
      options_(std::move(options)),
      scratch_folder_(NewScratchFolder()),
      codec_(MakeCheckpointCodec(*this)),
      warehouse_(storage, *codec_, options_.warehouse, options_.base_folder),
      clock_micros_(options_.now_micros) {}

void Database::Close() {
  const std::scoped_lock lock(closing);
  open_connection_ = nullptr;
  warehouse_.Refresh();
  connection_.reset();
  statement_objects_.clear();
  duckdb_.reset();
}

Database::~Database() {
  Close();
  std::error_code ignored;
  std::filesystem::remove_all(scratch_folder_, ignored);
}

duckdb::DatabaseInstance& Database::instance() {
  return *connection().context->db;
}

duckdb::Connection& Database::connection() {
  if (!connection_) {
    Open();
  }
  return *connection_;
}

void Database::Open() {
  // DuckDB compiles its grammar and its keywords on first use, which can go on while it starts.
  const auto grammar = std::async(std::launch::async, [] { NewParser().ParseQuery("USE warm"); });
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
  config.options.temporary_directory = scratch_folder_;
  if (options_.threads) {
    config.options.maximum_threads = *options_.threads;
  }
  if (options_.memory_limit_bytes) {
    LimitMemory(config, *options_.memory_limit_bytes);
  }
  duckdb_ = std::make_unique<duckdb::DuckDB>(nullptr, &config);

  duckdb::DatabaseInstance& instance = *duckdb_->instance;
  duckdb::ExtensionLoader loader(instance, "silt");
  instance.GetFileSystem().RegisterSubSystem(MakeStorageFileSystem(*this));
  instance.GetFileSystem().RegisterSubSystem(MakeRelativeFileSystem(options_.base_folder));
  InstallWorkarounds(instance.config, loader);
  RegisterCatalog(*this, instance);
  RegisterScanFunction(loader);
  RegisterScalarFunctions(loader);
  RegisterFileWriter(*this, loader);
  RegisterTableFunctions(*this, loader);

  connection_ = std::make_unique<duckdb::Connection>(instance);
  duckdb::ClientContext& context = *connection_->context;
  context.registered_state->Insert("clock", duckdb::make_shared_ptr<FixedClock>(clock_micros_));
  const auto result = connection_->Query(
      fmt::format("SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian'; "
                  // Only so does an error keep its position.
                  "SET errors_as_json = true; "
                  "ATTACH '' AS {0} (TYPE {0}); USE {0}",
                  kCatalogName));
  if (result->HasError()) {
    throw Error("cannot start DuckDB: {}", result->GetError());
  }
  context.config.enable_progress_bar = options_.tracks_progress;
  context.config.print_progress_bar = false;
  context.config.wait_time = 0;
  open_connection_ = connection_.get();
}

std::string Database::Begin(std::string_view sql) {
  if (is_cancelled) {
    throw Error("silt was told to stop");
  }
  connection();
  statement_objects_.clear();
  first_error_ = nullptr;
  return Respell(sql);
}

void Database::Bind(std::string_view query,
                    const std::function<void(duckdb::BoundStatement&)>& use) {
  const std::string respelled = Begin(query);
  duckdb::ClientContext& context = *connection().context;
  try {
    duckdb::Parser parser(context);
    parser.ParseQuery(respelled);
    if (parser.statements.size() == 1 &&
        parser.statements[0]->type == duckdb::StatementType::SELECT_STATEMENT) {
      context.RunFunctionInTransaction([&] {
        const auto binder = duckdb::Binder::CreateBinder(context);
        binder->SetCanContainNulls(true);
        auto bound = binder->Bind(*parser.statements[0]);
        use(bound);
      });
    }
  } catch (const std::exception& error) {
    Fail(duckdb::ErrorData(error), query, respelled);
  }
}

std::string Database::Respell(std::string_view sql) {
  return ToDuckDbSql(sql, [this](const TableName& name) {
    return warehouse_.HasView(name) || warehouse_.HasTable(name);
  });
}

void Database::Fail(const duckdb::ErrorData& reported, std::string_view sql,
                    std::string_view respelled) {
  if (const std::scoped_lock lock(error_mutex_); first_error_) {
    try {
      std::rethrow_exception(std::exchange(first_error_, nullptr));
    } catch (const storage::NotFoundError& missing) {
      throw storage::NotFoundError(
          "{}. The file was vacuumed away, or deleted. Read a newer version, or restore the file "
          "from a backup.",
          missing.what());
    }
  }
  const duckdb::ErrorData error = Decoded(reported);
  // DuckDB quotes the line that failed, which may be one that the user never wrote.
  std::string message = error.RawMessage();
  message =
      Trim(message.substr(0, std::min(message.find("\nLINE "), message.find("\nStack Trace"))));
  if (error.Type() == duckdb::ExceptionType::OUT_OF_MEMORY) {
    throw OutOfMemoryError("out of memory: {}. Raise --memory-limit, or lower --threads.",
                           message.substr(0, message.find('\n')));
  }
  std::optional<size_t> offset;
  if (const auto found = error.ExtraInfo().find("position"); found != error.ExtraInfo().end()) {
    const auto position = static_cast<size_t>(ParseInteger(found->second).value_or(0));
    offset = OriginalOffset(sql, respelled, std::min(position, respelled.size()));
  }
  throw SqlError(ReplaceAll(message, kStorageScheme, ""), sql, offset);
}

void Database::SetClock(std::optional<int64_t> micros) {
  clock_micros_ = micros ? micros : options_.now_micros;
}

void Database::Remember(std::exception_ptr error) {
  const std::scoped_lock lock(error_mutex_);
  if (!first_error_) {
    first_error_ = std::move(error);
  }
}

Relation Database::AddRelation(RelationSource source, std::string_view name) {
  const std::string schema = fmt::format("{}{}", kRelationSchemaPrefix, NextId());
  relations_[schema] = std::move(source);
  return {QuoteColumn(schema, name),
          std::shared_ptr<void>(nullptr, [this, schema](void*) { relations_.erase(schema); })};
}

const RelationSource* Database::FindRelation(const std::string& schema) const {
  const auto found = relations_.find(schema);
  return found == relations_.end() ? nullptr : &found->second;
}

}  // namespace silt::engine
