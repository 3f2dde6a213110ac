// Logical replication from Postgres. Each model has a publication of its own, and reads the shared
// slot from its own position.
//
// A server that was restored or has failed over may have written other transactions at the
// positions that silt has read. So a position names the `epoch`, which is the run of the server in
// which it was read, and a `witness`: the last transaction that was applied, or else the snapshot.

#include "base/clock.h"
#include "base/hash.h"
#include "base/ids.h"
#include "base/log.h"
#include "base/strings.h"
#include "sources/databases/pgoutput.h"
#include "sources/databases/postgres_slot.h"
#include "sources/databases/slot_home.h"

namespace silt::sources::databases {
namespace {

constexpr const char* kWentBack = "the server has gone back, as after a restore or a failover";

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
    slot_.emplace(request_.session, server_, request_.model);
    ReadTable();
  }

  const Origin& origin() const override { return table_.origin; }
  std::vector<std::string> partial_key() const override { return table_.identity; }
  std::optional<std::string> why_unlogged() const override { return table_.why_unlogged; }
  bool is_caught_up() const override { return is_caught_up_; }

  void Prepare(Readiness model) override {
    SettleSlotHome(request_.session, model.starts_anew);
    is_prepared_ = true;
    if (model.starts_anew) {
      slot_.emplace(request_.session, server_, request_.model);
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
        (!known.is_null() && known != publication_->version && known != version_before_)) {
      return Gap{fact + " was altered or dropped", true};
    }
    const uint64_t reached = ResumePoint(position).reached;
    if (reached > end_) {
      return Gap{kWentBack, true};
    }
    Confirmed(reached);
    const auto moved = table_.MovedPartitions(marks);
    return moved ? std::optional(Gap{*moved}) : std::nullopt;
  }

  // Making a slot waits for the transactions that are under way, so none that commits after the
  // snapshot began before the publication.
  Json BeginSnapshot() override {
    stream_.reset();
    is_caught_up_ = false;
    if (table_.why_unlogged) {
      server_.BeginSnapshot();
      ReadTableAgain();
      return Json::object();
    }
    snapshot_hold_ = holds().Add(end_, epoch_);
    if (!publication_ || !publication_->is_whole) {
      slot_->Publish(origin().sql);
    }
    const auto state = slot_->ReadState();
    if (state && state->is_lost) {
      server_.Query(fmt::format("SELECT pg_drop_replication_slot('{}')", holds().slot()));
    }
    Postgres exporter(request_.address, true);
    const engine::Row made = MakeSlot(exporter, !state || state->is_lost);
    server_.BeginSnapshot();
    server_.Query("SET TRANSACTION SNAPSHOT " + Postgres::Literal(*made[2]));
    ReadTableAgain();
    if (!publication_ || !publication_->is_whole) {
      throw TransientError("{} or its publication changed as the snapshot began", origin().name);
    }
    end_ = ParseLsn(*made[1]);
    return {{"lsn", *made[1]},   {"table_oid", table_.oid}, {"slot", holds().slot()},
            {"system", system_}, {"epoch", epoch_},         {"witness", {{"end", *made[1]}}}};
  }

  void GiveUpSnapshot() override {
    if (!snapshot_hold_) {
      return;
    }
    stream_.reset();
    holds().Release(*snapshot_hold_);
    if (holds().empty()) {
      Postgres idle(request_.address);
      PostgresSlot(request_.session, idle, request_.model).Withdraw();
    }
  }

  void Read(Json& position, ChangeBuffer& changes) override {
    if (!position.contains("witness")) {
      position["witness"] = {{"end", position.at("lsn")}};
    }
    if (!stream_) {
      Start(position, changes);
    }
    Json commit;
    int64_t sequence = 0;
    while (!changes.is_spoiled() &&
           (decoder_->is_in_transaction() || (reached_ < end_ && !changes.is_full()))) {
      const auto message = Receive();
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
      stream_.reset();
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
    Confirm();
    return true;
  }

  void Acknowledge(const Json& position) override {
    if (!position.empty()) {
      SkipIdle(position, position);
    }
  }

 private:
  const SlotHolds& holds() const { return slot_->holds(); }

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
        "current_setting('max_wal_senders') = '0', pg_is_in_recovery()")[0];
    if (server_.version() < 130000 || row[2] == "t") {
      throw Error(
          "CDC needs the primary server, and Postgres 13 or later. Connect {} to such a one.",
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
    const engine::Row state = server_.Query(
        "SELECT pg_current_wal_flush_lsn(), system_identifier, pg_postmaster_start_time() || "
        "left(pg_walfile_name(pg_current_wal_flush_lsn()), 8) FROM pg_control_system()")[0];
    end_ = ParseLsn(*state[0]);
    system_ = *state[1];
    epoch_ = HashBytes(*state[2]).Hex().substr(0, 16);
  }

  void ReadTable() {
    const auto name = origin().table.empty() ? request_.table : origin().table;
    table_ = PublishedTable::Read(server_, name, true);
    publication_ = slot_->ReadPublication(origin().sql);
    if (publication_ && publication_->is_whole && !publication_->has_generated &&
        server_.version() >= 180000) {
      table_ = PublishedTable::Read(server_, name, false);
    }
    if (publication_ && !table_.why_unlogged) {
      table_.origin.facts["the publication " + holds().publication()] = publication_->version;
    }
  }

  void ReadTableAgain() {
    const bool was_logged = !table_.why_unlogged;
    ReadTable();
    if (table_.refusal || was_logged == table_.why_unlogged.has_value()) {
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

  // Gives its name, its position and its snapshot. A temporary one serves only for the snapshot.
  engine::Row MakeSlot(Postgres& exporter, bool is_lasting) const {
    try {
      return exporter.Query(fmt::format(
          "CREATE_REPLICATION_SLOT {}{} LOGICAL pgoutput EXPORT_SNAPSHOT", holds().slot(),
          is_lasting ? "" : fmt::format("_{:x} TEMPORARY", RandomBits())))[0];
    } catch (const PostgresError& error) {
      if (error.state == "42710") {
        throw TransientError("another model is making the replication slot");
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
  uint64_t Confirmed(uint64_t reached) const {
    const auto state = slot_->ReadState();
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

  void OpenStream(uint64_t position) {
    reached_ = position;
    stream_.emplace(request_.address, true);
    stream_->Query(fmt::format(
        "START_REPLICATION SLOT {} LOGICAL {} (proto_version '1', publication_names '{}')",
        holds().slot(), FormatLsn(position), holds().publication()));
    decoder_.emplace(server_, std::bind_front(&Postgres::TypeOf, &server_), table_);
  }

  // In a new epoch, the log is the one that was read as far as the slot's position, and up to the
  // witness if that comes again.
  void Start(const Json& position, ChangeBuffer& changes) {
    const SlotHolds::Hold hold = ResumePoint(position);
    const uint64_t confirmed = Confirmed(hold.reached);
    const Json& witness = position["witness"];
    const uint64_t witness_end = ParseLsn(witness.at("end"));
    if (hold.epoch.empty() || hold.epoch == epoch_) {
      OpenStream(hold.reached);
    } else if (witness_end <= confirmed) {
      OpenStream(confirmed);
    } else if (!witness.contains("commit")) {
      changes.Miss("the server has started again, and may have gone back");
      OpenStream(witness_end);
    } else {
      OpenStream(ParseLsn(witness["commit"]));
      if (!SkipWitness(witness, changes)) {
        changes.Spoil(kWentBack);
      }
    }
  }

  // Returns whether it is the next transaction. Its description of the table holds for those after.
  bool SkipWitness(Json witness, ChangeBuffer& changes) {
    const uint64_t end = ParseLsn(witness["end"]);
    witness.erase("end");
    std::optional<std::string_view> message;
    while (!message && reached_ < std::min(end, end_)) {
      message = Receive();
    }
    if (!message || CommitOf(*message) != witness) {
      return false;
    }
    for (decoder_->Decode(*message, changes); decoder_->is_in_transaction();) {
      if (message = Receive();
          message && (message->starts_with('R') || message->starts_with('C'))) {
        decoder_->Decode(*message, changes);
      }
    }
    reached_ = end;
    return true;
  }

  // A message for the decoder, if the next is one. It is valid until the next call.
  std::optional<std::string_view> Receive() {
    constexpr int kPatienceMillis = 20;
    message_.clear();
    const int length = stream_->Receive(message_, kPatienceMillis);
    if (length < 0) {
      throw TransientError("{} ended the replication stream", request_.address.name);
    }
    if (length == 0) {
      stream_->Send(StatusUpdate(reached_, 0, true));
      return std::nullopt;
    }
    ByteReader reader(message_);
    if (reader.Byte() == 'w') {
      reader.Take(24);
      return reader.rest();
    }
    // All that committed before this has been sent.
    if (!decoder_->is_in_transaction()) {
      reached_ = std::max(reached_, std::min(reader.BigEndian(8), end_));
    }
    return std::nullopt;
  }

  // The commit stands whatever happens here, and the next run confirms again.
  void Confirm() {
    if (!stream_) {
      return;
    }
    try {
      const uint64_t movable = slot_->Movable(epoch_);
      stream_->Send(StatusUpdate(movable, movable, false));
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
  std::string system_;
  std::string epoch_;
  uint64_t end_ = 0;
  PublishedTable table_;
  std::optional<PostgresSlot> slot_;
  std::optional<PostgresSlot::Publication> publication_;
  std::string version_before_;  // The publication's, before this run has altered it.
  std::optional<std::string> snapshot_hold_;
  std::optional<Postgres> stream_;
  std::optional<PgoutputDecoder> decoder_;
  std::string message_;
  uint64_t reached_ = 0;
  bool is_prepared_ = false;
  bool is_caught_up_ = false;
};

}  // namespace

std::unique_ptr<ChangeLog> OpenPostgresLog(const LogRequest& request, Client& server) {
  return std::make_unique<PostgresLog>(request, dynamic_cast<Postgres&>(server));
}

}  // namespace silt::sources::databases
