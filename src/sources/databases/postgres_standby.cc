#include "sources/databases/postgres_standby.h"

#include <condition_variable>
#include <thread>

#include "base/log.h"

namespace silt::sources::databases {
namespace {

using std::chrono_literals::operator""ms;
using std::chrono_literals::operator""s;

// Null if the connection has just one host.
std::unique_ptr<Postgres> ConnectToPrimary(project::Address address) {
  if (address.Part("host").find(',') == std::string::npos) {
    return nullptr;
  }
  address.parts["target_session_attrs"] = "primary";
  return std::make_unique<Postgres>(std::move(address));
}

// Any user may take a transaction id, after which the primary writes the record within 15 seconds.
void AskForRunningTransactions(Postgres& primary) {
  try {
    primary.Query("SELECT pg_log_standby_snapshot()");
  } catch (const PostgresError&) {
    primary.Query("SELECT pg_current_xact_id()");
  }
}

void Prompt(const std::stop_token& stop, const project::Address& address) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  const auto pause = [&](std::chrono::milliseconds time) {
    std::condition_variable_any().wait_for(lock, stop, time, [] { return false; });
    return !stop.stop_requested();
  };
  try {
    const std::unique_ptr<Postgres> primary = ConnectToPrimary(address);
    for (auto time = 20ms; primary && pause(time); time = std::min(2 * time, 1000ms)) {
      AskForRunningTransactions(*primary);
    }
  } catch (const Error& error) {
    Warn(error.what());
  }
}

}  // namespace

bool IsStandby(Postgres& server) {
  return server.Query("SELECT pg_is_in_recovery()")[0][0] == "t";
}

void WriteOnPrimary(Postgres& server, const std::string& statements) {
  if (!IsStandby(server)) {
    server.Query(statements);
    return;
  }
  const std::unique_ptr<Postgres> primary = ConnectToPrimary(server.address());
  const std::string system = "SELECT system_identifier FROM pg_control_system()";
  if (!primary || primary->Query(system) != server.Query(system)) {
    throw PostgresError(
        fmt::format("{} leads to a standby, and its primary is not among its hosts.",
                    server.name()),
        kNotPermitted);
  }
  primary->Query("SET LOCAL synchronous_commit = local; " + statements);
  const std::string has_arrived =
      fmt::format("SELECT pg_last_wal_replay_lsn() >= '{}'",
                  *primary->Query("SELECT pg_current_wal_flush_lsn()")[0][0]);
  const auto deadline = std::chrono::steady_clock::now() + 60s;
  while (server.Query(has_arrived)[0][0] != "t") {
    if (std::chrono::steady_clock::now() > deadline) {
      throw TransientError("the standby of {} is over a minute behind its primary", server.name());
    }
    std::this_thread::sleep_for(5ms);
  }
}

std::shared_ptr<void> PromptPrimary(Postgres& server) {
  return std::make_shared<std::jthread>(Prompt, server.address());
}

}  // namespace silt::sources::databases
