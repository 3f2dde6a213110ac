#include "engine/client.h"

#include "base/strings.h"
#include "duckdb/catalog/catalog_search_path.hpp"
#include "duckdb/main/client_context_state.hpp"
#include "duckdb/main/client_data.hpp"
#include "duckdb/parser/parser.hpp"
#include "duckdb/planner/binder.hpp"
#include "duckdb/transaction/meta_transaction.hpp"
#include "engine/file_system.h"
#include "engine/sql/dialect.h"
#include "engine/sql/quote.h"
#include "engine/sql/tokens.h"

namespace silt::engine {
namespace {

constexpr const char* kStateName = "silt";

// Leads from DuckDB's side of a connection to silt's.
class ClientState final : public duckdb::ClientContextState {
 public:
  ClientState(Client& client, const std::optional<int64_t>& micros)
      : client_(client), micros_(micros) {}

  Client& client() const { return client_; }

  // current_timestamp and its kin give the time at which the transaction began.
  void TransactionBegin(duckdb::MetaTransaction& transaction,
                        duckdb::ClientContext& /*context*/) override {
    if (micros_) {
      transaction.start_timestamp = duckdb::timestamp_t(*micros_);
    }
  }

 private:
  Client& client_;
  const std::optional<int64_t>& micros_;
};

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
  return error.RawMessage().starts_with(R"({"exception_type":)")
             ? duckdb::ErrorData(error.RawMessage())
             : error;
}

Client::Client(Database& database, Session& session)
    : database_(database),
      session_(session),
      warehouse_(database.warehouse()),
      clock_micros_(database.options().now_micros) {}

Client::~Client() {
  if (const std::scoped_lock lock(database_.clients_mutex_); connection_) {
    database_.clients_.erase(this);
  }
  // What refers to DuckDB must go before it, and it may end with this connection.
  const auto instance = connection_ ? connection_->context->db : nullptr;
  warehouse_.Refresh();
  index_use = {};
  connection_.reset();
  statement_objects_.clear();
  schemas.clear();
}

Client* Client::Find(duckdb::optional_ptr<duckdb::ClientContext> context) {
  const auto state = context ? context->registered_state->Get<ClientState>(kStateName) : nullptr;
  return state ? &state->client() : nullptr;
}

Client& Client::Of(duckdb::optional_ptr<duckdb::ClientContext> context) {
  Client* client = Find(context);
  if (client == nullptr) {
    throw duckdb::InvalidInputException("The warehouse can be read only through a session of silt");
  }
  return *client;
}

duckdb::DatabaseInstance& Client::instance() {
  return *connection().context->db;
}

duckdb::Connection& Client::connection() {
  if (!connection_) {
    Connect();
  }
  return *connection_;
}

void Client::Connect() {
  connection_ = std::make_unique<duckdb::Connection>(*database_.Open());
  duckdb::ClientContext& context = *connection_->context;
  context.registered_state->Insert(kStateName,
                                   duckdb::make_shared_ptr<ClientState>(*this, clock_micros_));
  duckdb::ClientData::Get(context).catalog_search_path->Set(
      duckdb::CatalogSearchEntry(duckdb::Identifier(kCatalogName),
                                 duckdb::Identifier(DEFAULT_SCHEMA)),
      duckdb::CatalogSetPathType::SET_DIRECTLY);
  // Only so does an error keep its position.
  Set<duckdb::ErrorsAsJSONSetting>(true);
  context.config.enable_progress_bar = database_.options().tracks_progress;
  context.config.print_progress_bar = false;
  context.config.wait_time = 0;
  open_connection_ = connection_.get();
  const std::scoped_lock lock(database_.clients_mutex_);
  database_.clients_.insert(this);
}

bool Client::RunAlone() {
  return !std::exchange(runs_alone_, true) && database_.has_overlapped_;
}

std::shared_ptr<void> Client::Admit() {
  if (runs_alone_) {
    return std::make_shared<std::unique_lock<std::shared_mutex>>(database_.statement_gate_);
  }
  return std::make_shared<std::shared_lock<std::shared_mutex>>(database_.statement_gate_);
}

std::string Client::Begin(std::string_view sql) {
  if (database_.is_cancelled()) {
    throw Error("silt was told to stop");
  }
  connection();
  statement_objects_.clear();
  first_error_ = nullptr;
  return Respell(sql);
}

void Client::Bind(std::string_view query, const std::function<void(duckdb::BoundStatement&)>& use) {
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

std::string Client::Respell(std::string_view sql) {
  return ToDuckDbSql(sql, [this](const TableName& name) {
    return warehouse_.HasView(name) || warehouse_.HasTable(name);
  });
}

void Client::Fail(const duckdb::ErrorData& reported, std::string_view sql,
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

void Client::SetClock(std::optional<int64_t> micros) {
  clock_micros_ = micros ? micros : database_.options().now_micros;
}

void Client::Remember(std::exception_ptr error) {
  const std::scoped_lock lock(error_mutex_);
  if (!first_error_) {
    first_error_ = std::move(error);
  }
}

Relation Client::AddRelation(RelationSource source, std::string_view name) {
  const std::string schema = fmt::format("{}{}", kRelationSchemaPrefix, NextId());
  relations_[schema] = std::move(source);
  return {QuoteColumn(schema, name),
          std::shared_ptr<void>(nullptr, [this, schema](void*) { relations_.erase(schema); })};
}

const RelationSource* Client::FindRelation(const std::string& schema) const {
  const auto found = relations_.find(schema);
  return found == relations_.end() ? nullptr : &found->second;
}

}  // namespace silt::engine
