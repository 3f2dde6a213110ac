#include "sources/databases/client.h"

#include "base/clock.h"
#include "base/strings.h"
#include "sources/databases/mysql.h"
#include "sources/databases/postgres.h"

namespace silt::sources::databases {

Client::Product ProductOf(const project::Address& address) {
  if (address.scheme == "postgresql" || address.scheme == "postgres") {
    return Client::Product::kPostgres;
  }
  if (!ContainsIgnoreCase({"mysql", "mariadb", "sqlite"}, address.scheme)) {
    throw UsageError(
        "the connection {} is no database that silt knows. It must start with postgresql://, "
        "mysql://, mariadb:// or sqlite:.",
        address.name);
  }
  return address.scheme == "sqlite" ? Client::Product::kSqlite : Client::Product::kMysql;
}

namespace {

bool Answers(Client& client, const char* statement) {
  try {
    client.Query(statement);
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

std::shared_ptr<Client> ClientPool::Take(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  auto entry = idle_.extract(name);
  return entry ? std::move(entry.mapped()) : nullptr;
}

void ClientPool::Put(std::shared_ptr<Client> client) {
  const std::scoped_lock lock(mutex_);
  const std::string name = client->name();
  idle_.emplace(name, std::move(client));
}

void ClientPool::Clear() {
  const std::scoped_lock lock(mutex_);
  idle_.clear();
}

// SQLite's file may be replaced meanwhile.
void Park(const std::shared_ptr<Client>& client, ClientPool* pool) {
  const auto* postgres = dynamic_cast<const Postgres*>(client.get());
  const bool is_idle = postgres != nullptr && !postgres->is_in_transaction();
  if (client->product() != Client::Product::kSqlite && (is_idle || Answers(*client, "ROLLBACK")) &&
      pool != nullptr) {
    pool->Put(client);
  }
}

std::shared_ptr<Client> Connect(const project::Address& address, const std::string& base_folder,
                                ClientPool* pool) {
  if (auto parked = pool != nullptr ? pool->Take(address.name) : nullptr;
      parked && Answers(*parked, "SELECT 1")) {
    return parked;
  }
  switch (ProductOf(address)) {
    case Client::Product::kPostgres:
      return std::make_unique<Postgres>(address);
    case Client::Product::kMysql:
      return std::make_unique<Mysql>(address);
    default:
      return ConnectSqlite(address, base_folder);
  }
}

ServerClock ServerClock::From(const engine::Row& row) {
  const auto micros = [&](size_t i) { return engine::IntegerOf(row[i]) * kMicrosPerSecond; };
  return {micros(0), micros(1), micros(2)};
}

std::string AsSubquery(const std::string& query) {
  return fmt::format("({}\n) AS silt_query",
                     query.substr(0, query.find_last_not_of("; \t\r\n") + 1));
}

std::string Quoted(const std::string& text, char quote) {
  return quote + ReplaceAll(text, std::string(1, quote), std::string(2, quote)) + quote;
}

}  // namespace silt::sources::databases
