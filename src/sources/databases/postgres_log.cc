// Logical replication from Postgres. Each model has a publication of its own, and reads the shared
// slot from its own position.

#include "base/clock.h"
#include "base/ids.h"
#include "base/log.h"
#include "sources/databases/pgoutput.h"
#include "sources/databases/postgres.h"
#include "sources/databases/slot_holds.h"

namespace silt::sources::databases {
namespace {

uint64_t ParseLsn(const std::string& text) {
  return (std::stoull(text, nullptr, 16) << 32U) |
         std::stoull(text.substr(text.find('/') + 1), nullptr, 16);
}

std::string FormatLsn(uint64_t position) {
  return fmt::format("{:X}/{:X}", position >> 32U, position & 0xFFFFFFFFU);
}

// Says that all up to `flushed` is safe with us, unless that is 0.
std::string StatusUpdate(uint64_t received, uint64_t flushed, bool wants_reply) {
  constexpr int64_t kEpochMicros = 946'684'800 * kMicrosPerSecond;
  std::string message = "r";
  for (const uint64_t value :
       {received, flushed, flushed, static_cast<uint64_t>(NowMicros() - kEpochMicros)}) {
    for (unsigned shift = 64; shift > 0;) {
      message.push_back(static_cast<char>(value >> (shift -= 8)));
    }
  }
  return message + (wants_reply ? '\1' : '\0');
}

SlotHolds HoldsOf(const LogRequest& request, Postgres& server) {
  return {request.engine, *server.Query("SELECT current_database()")[0][0], request.model};
}

class PostgresLog final : public ChangeLog {
 public:
  PostgresLog(const LogRequest& request, Postgres& server)
      : request_(request), server_(server), origin_(server_.DescribeTable(request.table)) {
    CheckServer();
    ReadTable();
  }

  PostgresLog(const PostgresLog&) = delete;
  PostgresLog& operator=(const PostgresLog&) = delete;
  ~PostgresLog() override {
    try {
      if (snapshot_hold_) {
        holds_->Release(*snapshot_hold_);
      }
    } catch (const Error& error) {
      Warn(error.what());
    }
  }

  const Origin& origin() const override { return origin_; }
  std::vector<std::string> partial_key() const override { return identity_; }
  std::vector<std::string> storage() const override { return storage_; }
  bool keys_may_collide() const override { return keys_may_collide_; }
  bool is_caught_up() const override { return is_caught_up_; }

  std::optional<std::string> MovedParts(const std::vector<std::string>& before) const override {
    const auto is_gone = [&](const std::string& part) {
      return std::ranges::count(storage_, part) == 0;
    };
    const auto is_new = [&](const std::string& part) {
      return std::ranges::count(before, part) == 0;
    };
    if (is_partitioned_ &&
        (std::ranges::any_of(before, is_gone) || std::ranges::any_of(attached_, is_new))) {
      return "a partition was attached, removed, truncated or rewritten";
    }
    return std::nullopt;
  }

  // Making a slot waits for the transactions that are under way, so none that commits after the
  // snapshot began before the publication.
  Json BeginSnapshot() override {
    holds().Add(*(snapshot_hold_ = end_));
    Publish();
    const auto slot = Slot();
    if (slot && (*slot)[1] == "lost") {
      server_.Query(fmt::format("SELECT pg_drop_replication_slot('{}')", holds().slot()));
    }
    Postgres exporter(request_.address, true);
    const bool is_new = !slot || (*slot)[1] == "lost";
    const std::string name =
        is_new ? holds().slot() : fmt::format("{}_{:x}", holds().slot(), RandomBits());
    engine::Row made;
    try {
      made = exporter.Query(
          fmt::format("CREATE_REPLICATION_SLOT {} {} LOGICAL pgoutput EXPORT_SNAPSHOT", name,
                      is_new ? "" : "TEMPORARY"))[0];
    } catch (const PostgresError& error) {
      if (error.state == "42710") {
        throw TransientError("another model is making the replication slot");
      }
      throw;
    }
    server_.BeginSnapshot();
    server_.Query("SET TRANSACTION SNAPSHOT " + Postgres::Literal(*made[2]));
    ReadTable();
    is_caught_up_ = true;
    return {{"lsn", *made[1]}, {"table_oid", oid_}, {"slot", holds().slot()}};
  }

  void Read(Json& position, ChangeBuffer& changes) override {
    uint64_t reached = holds().ResumeFrom(ParseLsn(position.at("lsn")));
    if (!stream_) {
      CheckPosition(position, reached);
      Start(reached);
    }
    constexpr int kPatienceMillis = 20;
    std::string message;
    while (decoder_->is_in_transaction() || (reached < end_ && !changes.is_full())) {
      message.clear();
      const int length = stream_->Receive(message, kPatienceMillis);
      if (length < 0) {
        throw TransientError("{} ended the replication stream", request_.address.name);
      }
      if (length == 0) {
        stream_->Send(StatusUpdate(reached, 0, true));
        continue;
      }
      ByteReader reader(message);
      if (reader.Byte() == 'w') {
        reader.Take(24);
        reached = decoder_->Decode(reader.rest(), changes).value_or(reached);
      } else if (!decoder_->is_in_transaction()) {
        // All that committed before this has been sent.
        reached = std::max(reached, reader.BigEndian(8));
      }
    }
    decoder_->Flush(changes);
    is_caught_up_ = reached >= end_;
    position["lsn"] = FormatLsn(reached);
  }

  int64_t LagBytes(const Json& position) override {
    const uint64_t reached = holds().ResumeFrom(ParseLsn(position.at("lsn")));
    CheckPosition(position, reached);
    return static_cast<int64_t>(std::max(end_, reached) - reached);
  }

  std::optional<int64_t> RetainedBytes() override {
    const auto rows =
        server_.Query(fmt::format("SELECT pg_wal_lsn_diff(pg_current_wal_lsn(), restart_lsn) "
                                  "FROM pg_replication_slots WHERE slot_name = '{}'",
                                  holds().slot()));
    return rows.empty() ? std::nullopt : std::optional(engine::IntegerOf(rows[0][0]));
  }

  bool SkipIdle(const Json& committed, const Json& reached) override {
    holds().Set(ParseLsn(committed.at("lsn")), ParseLsn(reached.at("lsn")));
    Confirm();
    return true;
  }

  void Acknowledge(const Json& position) override { SkipIdle(position, position); }

 private:
  SlotHolds& holds() { return holds_ ? *holds_ : holds_.emplace(HoldsOf(request_, server_)); }

  void CheckServer() {
    const engine::Row row = server_.Query(
        "SELECT current_setting('wal_level'), current_setting('max_replication_slots') = '0' OR "
        "current_setting('max_wal_senders') = '0', pg_is_in_recovery(), current_user, "
        "current_setting('server_version_num')::int < 130000")[0];
    const std::string& name = request_.address.name;
    if (row[4] == "t" || row[2] == "t") {
      throw Error(
          "CDC needs the primary server, and Postgres 13 or later. Connect {} to such a one.",
          name);
    }
    if (row[0] != "logical") {
      throw Error(
          "the server of {} has wal_level = {}, and CDC needs logical. Run ALTER SYSTEM SET "
          "wal_level "
          "= logical there, and restart it.",
          name, *row[0]);
    }
    if (row[1] == "t") {
      throw Error(
          "the server of {} allows no replication. Set max_replication_slots and max_wal_senders "
          "to 2 "
          "or more, and restart it.",
          name);
    }
    // A commit that is not flushed yet has been reported to its client only if that asked for it.
    end_ = ParseLsn(*server_.Query("SELECT pg_current_wal_flush_lsn()")[0][0]);
  }

  void ReadTable() {
    origin_ = server_.DescribeTable(origin_.table);
    const engine::Row table = server_.Query(fmt::format(
        "SELECT oid, relkind, relreplident, relfilenode, EXISTS (SELECT FROM pg_inherits WHERE "
        "inhparent = c.oid), "
        "(SELECT bool_and(indimmediate) FROM pg_index WHERE indrelid = c.oid AND indisunique) "
        "FROM pg_class c WHERE oid = {}::regclass",
        Postgres::Literal(origin_.sql)))[0];
    oid_ = std::stoul(*table[0]);
    storage_ = {*table[3]};
    keys_may_collide_ = table[2] == "f" && table[5] != "t";
    is_partitioned_ = table[1] == "p";
    if (is_partitioned_) {
      ReadPartitions(*table[2]);
    } else if (table[1] != "r" || table[4] == "t") {
      throw Error(
          "{} is a view, or other tables inherit from it, so it has no log of its own. Use source "
          "TABLE or SNAPSHOT.",
          origin_.name);
    }
    identity_.clear();
    for (const engine::Row& row : server_.Query(fmt::format(
             "SELECT attname, attgenerated <> '', EXISTS (SELECT FROM pg_index WHERE indrelid = "
             "attrelid AND {} AND indimmediate AND attnum = ANY (indkey[0:indnkeyatts - 1])) "
             "FROM pg_attribute WHERE attrelid = {} AND attnum > 0",
             table[2] == "i" ? "indisreplident" : "indisprimary", oid_))) {
      if (row[1] == "t") {
        std::erase_if(origin_.columns, [&](const Column& column) { return column.name == row[0]; });
      } else if (row[2] == "t" && table[2] != "f" && table[2] != "n") {
        identity_.push_back(*row[0]);
      }
    }
    // Once it is published, such a table refuses updates and deletes.
    if (identity_.empty() && table[2] != "f") {
      throw Error(
          "{0} has no primary key, so the log cannot say which row changed. Add one, or run ALTER "
          "TABLE {1} REPLICA IDENTITY FULL.",
          origin_.name, origin_.sql);
    }
  }

  // One that joined in the transaction that made it is taken to have been empty.
  void ReadPartitions(const std::string& identity) {
    for (const engine::Row& row :
         server_.Query(fmt::format("SELECT relfilenode, i.xmin = t.xmin, relreplident, relid FROM "
                                   "pg_partition_tree({}) JOIN pg_class c ON c.oid = relid "
                                   "JOIN pg_inherits i ON inhrelid = relid JOIN pg_type t ON t.oid "
                                   "= reltype WHERE isleaf ORDER BY 1",
                                   oid_))) {
      if (identity == "f" && row[2] != "f") {
        throw Error(
            "a partition logs less of its rows than {} does. Run ALTER TABLE {} REPLICA IDENTITY "
            "FULL.",
            origin_.name, *row[3]);
      }
      storage_.push_back(*row[0]);
      if (row[1] != "t") {
        attached_.push_back(*row[0]);
      }
    }
  }

  bool IsPublished() {
    return !server_
                .Query(fmt::format("SELECT FROM pg_publication p JOIN pg_publication_rel r ON "
                                   "r.prpubid = p.oid WHERE pubname = '{}' AND prrelid = {}",
                                   holds().publication(), oid_))
                .empty();
  }

  void Publish() {
    if (IsPublished()) {
      return;
    }
    const std::string create =
        fmt::format("CREATE PUBLICATION {} FOR TABLE {} WITH (publish_via_partition_root)",
                    holds().publication(), origin_.sql);
    try {
      server_.Query(
          fmt::format("DROP PUBLICATION IF EXISTS {}; {}", holds().publication(), create));
    } catch (const PostgresError& error) {
      throw Error("{} Have the table's owner run: {}", error.what(), create);
    }
  }

  // Its confirmed position and its state.
  std::optional<engine::Row> Slot() {
    const auto rows = server_.Query(fmt::format(
        "SELECT confirmed_flush_lsn, wal_status FROM pg_replication_slots WHERE slot_name = '{}'",
        holds().slot()));
    return rows.empty() ? std::nullopt : std::optional(rows[0]);
  }

  void CheckPosition(const Json& position, uint64_t reached) {
    const std::string name = position.at("slot");
    const auto slot = name == holds().slot() ? Slot() : std::nullopt;
    if (!slot || (*slot)[1] == "lost") {
      throw LogLost(
          fmt::format("the replication slot {} is {}.", name,
                      slot ? "invalid, since it held more than max_slot_wal_keep_size" : "gone"));
    }
    if (!(*slot)[0] || ParseLsn(*(*slot)[0]) > reached) {
      throw LogLost(
          fmt::format("the replication slot {} has moved past this model's position: it was made "
                      "again, the model "
                      "was rewound, or a copy of the warehouse has used it.",
                      name));
    }
    if (position.at("table_oid") != oid_ || !IsPublished()) {
      throw LogLost(fmt::format(
          "{} is not the table that was followed so far, or its publication {} was dropped.",
          origin_.name, holds().publication()));
    }
  }

  void Start(uint64_t position) {
    stream_.emplace(request_.address, true);
    stream_->Query(fmt::format(
        "START_REPLICATION SLOT {} LOGICAL {} (proto_version '1', publication_names '{}')",
        holds().slot(), FormatLsn(position), holds().publication()));
    decoder_.emplace(server_, std::bind_front(&Postgres::TypeOf, &server_), origin_, oid_);
  }

  // The commit stands whatever happens here, and the next run confirms again.
  void Confirm() {
    if (!stream_) {
      return;
    }
    try {
      const uint64_t oldest = holds().Oldest().value_or(0);
      stream_->Send(StatusUpdate(oldest, oldest, false));
      if (is_caught_up_) {
        stream_->EndCopy();
        stream_.reset();
      }
    } catch (const TransientError&) {
      stream_.reset();
    }
  }

  LogRequest request_;
  Postgres& server_;
  Origin origin_;
  uint32_t oid_ = 0;
  std::vector<std::string> storage_;
  std::vector<std::string> attached_;
  bool is_partitioned_ = false;
  bool keys_may_collide_ = false;
  std::vector<std::string> identity_;
  uint64_t end_ = 0;
  std::optional<SlotHolds> holds_;
  std::optional<uint64_t> snapshot_hold_;
  std::optional<Postgres> stream_;
  std::optional<PgoutputDecoder> decoder_;
  bool is_caught_up_ = false;
};

}  // namespace

std::unique_ptr<ChangeLog> OpenPostgresLog(const LogRequest& request, Client& server) {
  return std::make_unique<PostgresLog>(request, dynamic_cast<Postgres&>(server));
}

std::vector<std::string> DropPostgresLog(const LogRequest& request) {
  Postgres server(request.address);
  const SlotHolds holds = HoldsOf(request, server);
  server.Query("DROP PUBLICATION IF EXISTS " + holds.publication());
  std::vector<std::string> dropped = {"the publication " + holds.publication()};
  holds.Remove();
  if (!holds.Oldest() &&
      !server
           .Query(
               fmt::format("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots "
                           "WHERE slot_name = '{}'",
                           holds.slot()))
           .empty()) {
    dropped.push_back("the replication slot " + holds.slot());
  }
  return dropped;
}

}  // namespace silt::sources::databases
