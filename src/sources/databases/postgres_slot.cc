#include "sources/databases/postgres_slot.h"

#include "base/log.h"
#include "sources/databases/postgres_standby.h"

namespace silt::sources::databases {
namespace {

std::set<std::string> ReadNamesOfPublications(Postgres& server) {
  std::set<std::string> names;
  for (const engine::Row& row : server.Query("SELECT pubname FROM pg_publication")) {
    names.insert(*row[0]);
  }
  return names;
}

}  // namespace

uint64_t ParseLsn(const std::string& text) {
  return (std::stoull(text, nullptr, 16) << 32U) |
         std::stoull(text.substr(text.find('/') + 1), nullptr, 16);
}

std::string FormatLsn(uint64_t position) {
  return fmt::format("{:X}/{:X}", position >> 32U, position & 0xFFFFFFFFU);
}

PostgresSlot::PostgresSlot(engine::Session& session, Postgres& server, const std::string& model)
    : server_(server), holds_(session, SlotHolds::SlotName(session, server.Database()), model) {}

std::optional<PostgresSlot::State> PostgresSlot::ReadState() const {
  const auto rows = server_.Query(fmt::format(
      "SELECT confirmed_flush_lsn, wal_status = 'lost' OR to_jsonb(s) ->> 'invalidation_reason' IS "
      "NOT NULL, pg_wal_lsn_diff(CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE "
      "pg_current_wal_lsn() END, restart_lsn), "
      "to_jsonb(s) ->> 'failover' = 'false' AND NOT pg_is_in_recovery() "
      "FROM pg_replication_slots s WHERE slot_name = '{}'",
      holds_.slot()));
  if (rows.empty()) {
    return std::nullopt;
  }
  const engine::Row& row = rows[0];
  return State{row[0] ? std::optional(ParseLsn(*row[0])) : std::nullopt, row[1] == "t",
               engine::IntegerOf(row[2]), row[3] == "t"};
}

// Older servers lack some of the columns, which JSON gives as NULL.
std::map<std::string, PostgresSlot::Publication> PostgresSlot::Publications(
    const std::string& is_table, const std::string& condition) const {
  std::map<std::string, Publication> publications;
  for (const engine::Row& row : server_.Query(fmt::format(
           "SELECT pubname, pubinsert AND pubupdate AND pubdelete AND pubtruncate AND prrelid IS "
           "NOT NULL AND (pubviaroot OR relkind = 'r') AND to_jsonb(r) ->> 'prqual' IS NULL "
           "AND to_jsonb(r) ->> 'prattrs' IS NULL, to_jsonb(p) ->> 'pubgencols' = 's', "
           "concat_ws('/', p.oid, p.xmin, r.oid, r.xmin), prrelid, relispartition "
           "FROM pg_publication p LEFT JOIN pg_publication_rel r ON prpubid = p.oid AND {} "
           "LEFT JOIN pg_class c ON c.oid = prrelid WHERE {}",
           is_table, condition))) {
    publications[*row[0]] = {row[1] == "t", row[2] == "t", *row[3],
                             static_cast<uint32_t>(engine::IntegerOf(row[4])), row[5] == "t"};
  }
  return publications;
}

std::optional<PostgresSlot::Publication> PostgresSlot::ReadPublication(
    const std::string& table) const {
  const auto found =
      Publications(fmt::format("prrelid = to_regclass({})", Postgres::Literal(table)),
                   fmt::format("pubname = '{}'", holds_.publication()));
  return found.empty() ? std::nullopt : std::optional(found.begin()->second);
}

std::map<std::string, PostgresSlot::Publication> PostgresSlot::ReadPublications() const {
  return Publications("true", fmt::format("starts_with(pubname, '{}') AND p.oid NOT IN (SELECT "
                                          "prpubid FROM pg_publication_rel GROUP BY 1 HAVING "
                                          "count(*) > 1)",
                                          holds_.slot()));
}

std::unique_lock<std::mutex> PostgresSlot::Lock() const {
  static std::mutex mutex;
  static std::map<std::string, std::mutex> slots;
  std::unique_lock lock(mutex);
  std::mutex& slot = slots[holds_.slot()];
  lock.unlock();
  return std::unique_lock(slot);
}

void PostgresSlot::Publish(const std::string& table, bool waits) const {
  const std::string statements = fmt::format(
      "DROP PUBLICATION IF EXISTS {0}; CREATE PUBLICATION {0} FOR TABLE {1} "
      "WITH (publish_via_partition_root{2})",
      holds_.publication(), table,
      server_.version() >= 180000 ? ", publish_generated_columns = stored" : "");
  try {
    WriteOnPrimary(server_, (waits ? "" : "SET LOCAL lock_timeout = '1s'; ") + statements);
  } catch (const PostgresError& error) {
    throw Error("{} Have the table's owner run: {}", error.what(), statements);
  }
}

std::optional<std::string> PostgresSlot::PublishGenerated() const {
  std::string statement = fmt::format(
      "ALTER PUBLICATION {} SET (publish_generated_columns = stored)", holds_.publication());
  try {
    WriteOnPrimary(server_, statement);
    return std::nullopt;
  } catch (const PostgresError& error) {
    if (error.state != kNotPermitted) {
      throw;
    }
    return statement;
  }
}

std::vector<SlotHolds::Hold> PostgresSlot::AllHolds() const {
  return holds_.OfPublished(ReadNamesOfPublications(server_));
}

uint64_t PostgresSlot::Movable(const std::string& epoch) const {
  std::optional<uint64_t> oldest;
  for (const SlotHolds::Hold& hold : AllHolds()) {
    const uint64_t reached = hold.epoch.empty() || hold.epoch == epoch ? hold.reached : 0;
    oldest = std::min(oldest.value_or(reached), reached);
  }
  return oldest.value_or(0);
}

// The holds go last, so that after a crash they still tell of what is left.
std::vector<std::string> PostgresSlot::Withdraw() const {
  std::vector<std::string> dropped;
  const std::string publication = holds_.publication();
  try {
    if (ReadNamesOfPublications(server_).contains(publication)) {
      WriteOnPrimary(server_, "DROP PUBLICATION IF EXISTS " + publication);
      dropped.push_back("the publication " + publication);
    }
  } catch (const PostgresError& error) {
    if (error.state != kNotPermitted) {
      throw;
    }
    Warn(fmt::format("{} Unless it is to be used again, have its owner run: DROP PUBLICATION {}",
                     error.what(), publication));
  }
  const auto lock = Lock();
  std::set<std::string> others = ReadNamesOfPublications(server_);
  others.erase(publication);
  if (holds_.OfPublished(others).empty() &&
      !server_
           .Query(fmt::format("SELECT pg_drop_replication_slot(slot_name) "
                              "FROM pg_replication_slots WHERE slot_name = '{}'",
                              holds_.slot()))
           .empty()) {
    dropped.push_back("the replication slot " + holds_.slot());
  }
  holds_.Remove();
  return dropped;
}

}  // namespace silt::sources::databases
