// Logical replication from Postgres. Each model has a publication and a position of its own, and
// decodes its share of what the run reads from the slot.
//
// A server that was restored or has failed over may have written other transactions at the
// positions that silt has read. So a position names the `epoch`, which is the run of the server in
// which it was read, and a `witness`: the last transaction that was applied, or else the snapshot.

#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/strings.h"
#include "sources/databases/pgoutput.h"
#include "sources/databases/postgres_reading.h"
#include "sources/databases/slot_home.h"

namespace silt::sources::databases {
namespace {

constexpr const char* kWentBack = "the server has gone back, as after a restore or a failover";

// Where and when the transaction commits, if the message begins one.
Json CommitOf(std::string_view message) {
  ByteReader reader(message);
  if (reader.Byte() != 'B') {
    return {};
  }
  const uint64_t position = reader.BigEndian(8);
  return {{"commit", FormatLsn(position)}, {"time", reader.BigEndian(8)}};
}

class PostgresLog final : public ChangeLog {
 public:
  PostgresLog(const LogRequest& request, Postgres& server) : request_(request), server_(server) {
    CheckServer();
    slot_.emplace(request_.session, server_, request_.member.model);
    const auto shared = reading().Describe(caller(), server_end_);
    if (shared) {
      described_end_ = end_ = shared->flushed;
      shared_state_ = shared->slot;
    }
    const std::shared_ptr<void> batching = server_.UseBatch(shared ? shared->batch : nullptr);
    ReadTable(shared.get());
  }

  const Origin& origin() const override { return table_.origin; }
  std::vector<std::string> partial_key() const override { return table_.identity; }
  std::optional<std::string> why_unlogged() const override { return table_.why_unlogged; }
  bool is_caught_up() const override { return is_caught_up_; }

  void Prepare(Readiness model) override {
    SettleSlotHome(request_.session, model.starts_anew);
    is_prepared_ = true;
    const std::string slot_before = holds().slot();
    slot_.emplace(request_.session, server_, request_.member.model);
    end_ = reading().Join(caller(), described_end_);
    if (end_ > described_end_ || !publication_ || table_.refusal || table_.why_unlogged ||
        holds().slot() != slot_before) {
      server_end_ = std::max(server_end_, end_);
      shared_state_.reset();
      ReadTable();
    }
    // It may be keeping the application from changing the table.
    if ((table_.refusal || table_.why_unlogged) && (publication_ || !holds().empty())) {
      slot_->Withdraw();
    }
    ThrowIfRefused();
    if (publication_ && !publication_->has_generated && !table_.why_unlogged &&
        server_.version() >= 180000 &&
        (model.can_compare || table_.needs_generated || !table_.has_stored_generated)) {
      PublishGenerated();
    }
  }

  std::optional<Gap> Check(const Json& marks) override {
    const Json& position = marks.at("position");
    if (!is_prepared_) {
      RefuseCopy(request_.session);
    }
    ThrowIfRefused();
    if (position.value("system", system_) != system_) {
      throw LogLost(fmt::format("{} leads to another server than it did.", request_.address.name));
    }
    if (position.at("slot") != holds().slot()) {
      throw LogLost(fmt::format(
          "the replication slot {} is not that of this warehouse and database. If no other "
          "warehouse reads it, drop it.",
          position["slot"].get<std::string>()));
    }
    if (position.at("table_oid") != table_.oid) {
      return Gap{"another table has taken its name", true};
    }
    const std::string fact = "the publication " + holds().publication();
    const Json known = marks.value("facts", Json::object()).value(fact, Json());
    if (!publication_ || !publication_->is_whole ||
        (known.is_null() ? holds().empty()
                         : known != publication_->version && known != version_before_)) {
      return Gap{fact + " was altered or dropped", true};
    }
    const uint64_t reached = ResumePoint(position).reached;
    if (reached > server_end_) {
      return Gap{kWentBack, true};
    }
    confirmed_ = Confirmed(reached);
    const auto moved = table_.MovedPartitions(marks);
    return moved ? std::optional(Gap{*moved}) : std::nullopt;
  }

  Json BeginSnapshot(std::vector<std::shared_ptr<Client>>& helpers) override {
    share_.reset();
    is_caught_up_ = false;
    if (table_.why_unlogged && request_.shared->members().size() == 1) {
      server_.BeginSnapshot();
      ReadTableAgain();
      return Json::object();
    }
    const auto snapshot =
        table_.why_unlogged ? reading().TakeSnapshot(caller(), 0, "") : TakeSnapshotToFollow();
    Import(server_, *snapshot, "");
    ReadTableAgain();
    // Behind an ALTER TABLE that waits for the first connection, another would wait for ever.
    for (const std::shared_ptr<Client>& helper : helpers) {
      Import(*helper, *snapshot, "; LOCK " + origin().sql + " IN ACCESS SHARE MODE NOWAIT");
    }
    end_ = snapshot->position;
    server_end_ = std::max(server_end_, end_);
    if (table_.why_unlogged) {
      return Json::object();
    }
    if (!publication_ || !publication_->is_whole) {
      throw TransientError("{} or its publication changed as the snapshot began", origin().name);
    }
    const std::string lsn = FormatLsn(end_);
    return {{"lsn", lsn},        {"table_oid", table_.oid}, {"slot", holds().slot()},
            {"system", system_}, {"epoch", epoch_},         {"witness", {{"end", lsn}}}};
  }

  void GiveUpSnapshot() override {
    if (!snapshot_hold_) {
      return;
    }
    holds().Release(*snapshot_hold_);
    if (holds().empty()) {
      Withdraw();
    }
  }

  // Without its publication, its next run compares.
  void NoteFailure(bool may_let_go, int64_t now_micros) override {
    if (may_let_go && is_prepared_ && holds().Furthest() &&
        now_micros - holds().NoteFailure(now_micros) >= kMicrosPerDay) {
      Withdraw();
      Warn(fmt::format(
          "{} has been failing for a day, so Postgres keeps no more log for it. Once it is fixed, "
          "it is compared with its source.",
          request_.member.model));
    }
  }

  void Close() override {
    if (server_.is_in_transaction()) {
      server_.Query("ROLLBACK");
    }
    share_.reset();
    reading().Leave(caller(), end_);
  }

  void Read(Json& position, ChangeBuffer& changes) override {
    if (!position.contains("witness")) {
      position["witness"] = {{"end", position.at("lsn")}};
    }
    if (!share_) {
      Start(position, changes);
    }
    Json commit;
    int64_t sequence = 0;
    while (!changes.is_spoiled() &&
           (decoder_->is_in_transaction() || (reached_ < end_ && !changes.is_full()))) {
      const auto message = Receive(changes);
      if (Json begun = message ? CommitOf(*message) : Json(); !begun.is_null()) {
        commit = std::move(begun);
        sequence = changes.sequence();
        if (ParseLsn(commit["commit"]) >= end_) {
          reached_ = end_;
          break;
        }
      }
      if (const auto end = message ? decoder_->Decode(*message, changes) : std::nullopt) {
        reached_ = *end;
        if (changes.sequence() != sequence) {
          commit["end"] = FormatLsn(*end);
          position["witness"] = commit;
        }
      }
    }
    if (changes.is_spoiled()) {
      share_.reset();
      return;
    }
    decoder_->EndBatch(changes);
    is_caught_up_ = reached_ >= end_;
    position.update({{"lsn", FormatLsn(reached_)}, {"system", system_}, {"epoch", epoch_}});
  }

  int64_t LagBytes(const Json& position) override {
    return static_cast<int64_t>(end_ - std::min(end_, ResumePoint(position).reached));
  }

  std::optional<int64_t> RetainedBytes() override {
    const auto state = slot_->ReadState();
    return state ? std::optional(state->retained_bytes) : std::nullopt;
  }

  bool SkipIdle(const Json& committed, const Json& reached) override {
    holds().Set({ParseLsn(committed.at("lsn")), ParseLsn(reached.at("lsn")), epoch_});
    return true;
  }

  void Acknowledge(const Json& position) override {
    if (!position.empty()) {
      SkipIdle(position, position);
    }
  }

 private:
  const SlotHolds& holds() const { return slot_->holds(); }
  PostgresReading& reading() const { return request_.shared->Reading<PostgresReading>(); }
  PostgresReading::Caller caller() const { return {request_, server_, *slot_, epoch_}; }

  static void Import(Client& client, const PostgresReading::Snapshot& snapshot,
                     const std::string& more) {
    client.BeginSnapshot();
    try {
      client.Query("SET TRANSACTION SNAPSHOT " + Postgres::Literal(snapshot.name) + more);
    } catch (const PostgresError& error) {
      throw TransientError("{}", error.what());
    }
  }

  // The model's own connection may be busy.
  void Withdraw() const {
    Postgres idle(request_.address);
    PostgresSlot(idle, holds()).Withdraw();
  }

  // The end comes before the table is described, so that the description is no older than any
  // change that is read. A commit that is not flushed yet has been reported to its client only if
  // that asked for it.
  void CheckServer() {
    const std::string& name = request_.address.name;
    if (ContainsIgnoreCase({"on", "true"}, request_.address.Part("row_security"))) {
      throw UsageError(
          "the log ignores row-level security, so CDC cannot use row_security=on. Remove it from "
          "the connection {}, and give its user BYPASSRLS.",
          name);
    }
    const engine::Row row = server_.Query(
        "SELECT current_setting('wal_level'), current_setting('max_replication_slots') = '0' OR "
        "current_setting('max_wal_senders') = '0', pg_is_in_recovery(), "
        "current_setting('hot_standby_feedback'), system_identifier, "
        "CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() "
        "ELSE pg_current_wal_flush_lsn() END, "
        "pg_postmaster_start_time() || CASE WHEN pg_is_in_recovery() THEN '' "
        "ELSE left(pg_walfile_name(pg_current_wal_flush_lsn()), 8) END FROM pg_control_system()")
                                [0];
    const bool is_standby = row[2] == "t";
    if (server_.version() < (is_standby ? 160000 : 130000)) {
      throw Error(
          "CDC needs Postgres 13 or later, and 16 or later on a standby. Connect {} to such a "
          "server.",
          name);
    }
    if (is_standby && row[3] != "on") {
      throw Error(
          "the standby of {} would soon lose its replication slot. Run ALTER SYSTEM SET "
          "hot_standby_feedback = on there, and SELECT pg_reload_conf().",
          name);
    }
    if (row[0] != "logical") {
      throw Error(
          "the server of {} has wal_level = {}, and CDC needs logical. Run ALTER SYSTEM SET "
          "wal_level = logical there, and restart it.",
          name, *row[0]);
    }
    if (row[1] == "t") {
      throw Error(
          "the server of {} allows no replication. Set max_replication_slots and max_wal_senders "
          "to 2 or more, and restart it.",
          name);
    }
    server_end_ = described_end_ = end_ = ParseLsn(*row[5]);
    system_ = *row[4];
    epoch_ = HashBytes(*row[6]).Hex().substr(0, 16);
  }

  void ReadTable(const PostgresReading::Description* shared = nullptr) {
    LogMember member = request_.member;
    member.table = origin().table.empty() ? member.table : origin().table;
    table_ = PublishedTable::Read(server_, member, true);
    publication_.reset();
    if (shared != nullptr && shared->publications.contains(holds().publication())) {
      publication_ = shared->publications.at(holds().publication());
    }
    if (!publication_ || publication_->table_oid != table_.oid) {
      publication_ = slot_->ReadPublication(origin().sql);
    }
    if (publication_ && publication_->is_whole && !publication_->has_generated &&
        server_.version() >= 180000) {
      table_ = PublishedTable::Read(server_, member, false);
    }
    if (publication_ && !table_.why_unlogged) {
      table_.origin.facts["the publication " + holds().publication()] = publication_->version;
    }
  }

  // The snapshot shows the table's definition as it was, and its rows are read by today's.
  void ReadTableAgain() {
    const PublishedTable before = table_;
    ReadTable();
    if (table_.refusal || before.why_unlogged.has_value() != table_.why_unlogged.has_value() ||
        before.oid != table_.oid || before.partitions != table_.partitions ||
        NamesOf(before.origin.columns) != NamesOf(origin().columns)) {
      throw TransientError("{} was altered as its snapshot began", origin().name);
    }
  }

  void ThrowIfRefused() const {
    if (table_.refusal) {
      throw Error("{}", *table_.refusal);
    }
  }

  void PublishGenerated() {
    const auto statement = slot_->PublishGenerated();
    if (!statement) {
      version_before_ = publication_->version;
      ReadTable();
    } else if (table_.needs_generated) {
      throw Error(
          "{} refuses updates and deletes while its generated columns are not published. Have the "
          "publication's owner run: {}",
          origin().name, *statement);
    } else if (table_.identity.empty()) {
      Warn(fmt::format(
          "{} would refuse updates and deletes if it were given a generated column. Have the "
          "publication's owner run: {}",
          origin().name, *statement));
    }
  }

  // Afterwards the slot has all of the table's changes since the snapshot.
  std::shared_ptr<const PostgresReading::Snapshot> TakeSnapshotToFollow() {
    const auto hold = holds().Furthest();
    uint64_t position = hold && hold->reached <= server_end_ ? hold->reached : 0;
    snapshot_hold_ = holds().Add(end_, epoch_);
    if (!publication_ || !publication_->is_whole) {
      ReadTable();
    }
    if (!publication_ || !publication_->is_whole) {
      slot_->Publish(origin().sql);
      ReadTable();
    }
    while (true) {
      auto snapshot =
          reading().TakeSnapshot(caller(), position, publication_ ? publication_->version : "");
      const auto lock = slot_->Lock();
      const auto state = slot_->ReadState();
      if (!state || state->is_lost) {
        MakeSlot(*snapshot, state.has_value());
        return snapshot;
      }
      if (!state->confirmed) {
        throw TransientError("another run is making the replication slot");
      }
      if (*state->confirmed <= snapshot->position) {
        return snapshot;
      }
      position = *state->confirmed;
    }
  }

  void MakeSlot(const PostgresReading::Snapshot& snapshot, bool replaces_lost) {
    try {
      if (replaces_lost) {
        server_.Query(fmt::format("SELECT pg_drop_replication_slot('{}')", holds().slot()));
      }
      server_.Query(fmt::format("SELECT pg_copy_logical_replication_slot('{}', '{}', false)",
                                snapshot.slot, holds().slot()));
    } catch (const PostgresError& error) {
      // The slot is there by now, or the snapshot's is gone.
      if (error.state == "42710" || error.state == "42704") {
        throw TransientError("{}", error.what());
      }
      throw;
    }
  }

  SlotHolds::Hold ResumePoint(const Json& position) const {
    const uint64_t committed = ParseLsn(position.at("lsn"));
    return holds().Find(committed).value_or(
        SlotHolds::Hold{committed, committed, position.value("epoch", "")});
  }

  // The slot's position. Throws unless it can give all that follows `reached`.
  uint64_t Confirmed(uint64_t reached) {
    auto state = std::exchange(shared_state_, std::nullopt);
    if (!state || state->is_lost || !state->confirmed || state->confirmed > reached) {
      state = slot_->ReadState();
    }
    if (!state || state->is_lost) {
      throw LogLost(fmt::format(
          "the replication slot {} is {}.", holds().slot(),
          state ? "invalid, as it becomes when it holds more than max_slot_wal_keep_size"
                : "gone"));
    }
    if (!state->confirmed || state->confirmed > reached) {
      throw LogLost(fmt::format(
          "the replication slot {} has moved past this model's position: it was made again, or the "
          "model was rewound.",
          holds().slot()));
    }
    return *state->confirmed;
  }

  void OpenShare(uint64_t position) {
    start_ = reached_ = position;
    share_ = reading().ReadShare(caller(), publication_.value(), position);
    decoder_.emplace(server_, std::bind_front(&Postgres::TypeOf, &server_), table_);
  }

  // In a new epoch, the log is the one that was read as far as the slot's position, and up to the
  // witness if that comes again.
  void Start(const Json& position, ChangeBuffer& changes) {
    const SlotHolds::Hold hold = ResumePoint(position);
    const uint64_t confirmed =
        confirmed_ ? *std::exchange(confirmed_, {}) : Confirmed(hold.reached);
    const Json& witness = position["witness"];
    const uint64_t witness_end = ParseLsn(witness.at("end"));
    if (hold.epoch.empty() || hold.epoch == epoch_) {
      OpenShare(hold.reached);
    } else if (witness_end <= confirmed) {
      OpenShare(confirmed);
    } else if (!witness.contains("commit")) {
      changes.Miss("the server has started again, and may have gone back");
      OpenShare(witness_end);
    } else {
      OpenShare(ParseLsn(witness["commit"]));
      if (!SkipWitness(witness, changes)) {
        changes.Spoil(kWentBack);
      }
    }
  }

  // Returns whether it is the next transaction. Its description of the table holds for those after.
  bool SkipWitness(Json witness, ChangeBuffer& changes) {
    const uint64_t end = ParseLsn(witness["end"]);
    witness.erase("end");
    std::optional<std::string_view> message = Receive(changes);
    if (!message || CommitOf(*message) != witness) {
      return false;
    }
    for (decoder_->Decode(*message, changes); decoder_->is_in_transaction();) {
      if (message = Receive(changes);
          message && (message->starts_with('R') || message->starts_with('C'))) {
        decoder_->Decode(*message, changes);
      }
    }
    reached_ = end;
    return true;
  }

  // The next message for the decoder, which is valid until the next call. Nothing at the end. The
  // share may begin earlier than the model does, and describes the table only once.
  std::optional<std::string_view> Receive(ChangeBuffer& changes) {
    bool is_skipping = false;
    while (const auto message = share_->Next()) {
      if (const auto commit = CommitPositionOf(*message)) {
        is_skipping = *commit < start_;
      }
      if (!is_skipping) {
        return message;
      }
      if (message->starts_with('R')) {
        decoder_->Decode(*message, changes);
      }
    }
    SILT_CHECK(!decoder_->is_in_transaction());
    reached_ = std::max(reached_, end_);
    return std::nullopt;
  }

  LogRequest request_;
  Postgres& server_;
  std::string system_;
  std::string epoch_;
  uint64_t server_end_ = 0;
  uint64_t described_end_ = 0;  // The table was first described no earlier than this.
  uint64_t end_ = 0;            // Where the model stops.
  PublishedTable table_;
  std::optional<PostgresSlot> slot_;
  std::optional<PostgresSlot::Publication> publication_;
  std::string version_before_;  // The publication's, before this run has altered it.
  std::optional<std::string> snapshot_hold_;
  std::optional<MessageReader> share_;
  std::optional<PgoutputDecoder> decoder_;
  std::optional<uint64_t> confirmed_;  // The slot's position as Check has just seen it.
  std::optional<PostgresSlot::State> shared_state_;  // As the run's first model saw it.
  uint64_t start_ = 0;
  uint64_t reached_ = 0;
  bool is_prepared_ = false;
  bool is_caught_up_ = false;
};

}  // namespace

std::unique_ptr<ChangeLog> OpenPostgresLog(const LogRequest& request, Client& server) {
  return std::make_unique<PostgresLog>(request, dynamic_cast<Postgres&>(server));
}

}  // namespace silt::sources::databases
