#include "sources/databases/postgres_reading.h"

#include "base/ids.h"
#include "sources/databases/long_wait.h"
#include "sources/databases/postgres_standby.h"
#include "sources/databases/published_table.h"

namespace silt::sources::databases {
namespace {

using Caller = PostgresReading::Caller;

std::string IdentityOf(const Caller& caller) {
  return caller.slot.holds().slot() + caller.epoch;
}

SlotHolds HoldsOf(const Caller& caller, const LogMember& member) {
  return {caller.request.session, caller.slot.holds().slot(), member.model};
}

// Those of the run's models that have no publication.
std::vector<const LogMember*> FindUnpublished(const Caller& caller) {
  const auto publications = caller.slot.ReadPublications();
  std::vector<const LogMember*> members;
  for (const LogMember& member : caller.request.shared->members()) {
    if (!publications.contains(HoldsOf(caller, member).publication())) {
      members.push_back(&member);
    }
  }
  return members;
}

// Only so can they all start from the next snapshot. What fails here is left to the model's turn.
void PublishNewTables(const Caller& caller) {
  for (const LogMember* member : FindUnpublished(caller)) {
    try {
      const PostgresSlot slot(caller.server, HoldsOf(caller, *member));
      if (!slot.holds().empty() || caller.request.shared->HasFailed(member->model)) {
        continue;
      }
      const PublishedTable table = PublishedTable::Read(caller.server, *member, true);
      if (!table.refusal && !table.why_unlogged && !slot.ReadPublication(table.origin.sql)) {
        slot.Publish(table.origin.sql, false);
      }
    } catch (const TransientError&) {
      throw;
    } catch (const Error&) {
      continue;
    }
  }
}

// A publication is named only from where its model has got, since before Postgres 18 a stream fails
// at a change that is older than one of its publications. So each start begins a stream of its own.
void ExtendFromEachStart(const Caller& caller, const std::vector<LogShare*>& shares, uint64_t end,
                         std::optional<uint64_t> to_confirm) {
  std::set<uint64_t> bounds = {end};
  for (const LogShare* share : shares) {
    bounds.insert(std::min(share->to, end));
  }
  for (auto start = bounds.begin(); *start < end; ++start) {
    std::vector<LogShare*> due;
    std::vector<std::string> publications;
    for (LogShare* share : shares) {
      if (share->to == *start) {
        due.push_back(share);
        publications.push_back(share->publication);
      }
    }
    ReplicationStream stream(caller.request.address, caller.slot.holds().slot(), *start,
                             publications);
    if (const auto position = std::exchange(to_confirm, std::nullopt)) {
      stream.Confirm(*position);
    }
    ExtendShares(caller.request.session, stream, *std::next(start), due);
    stream.Close();
  }
}

}  // namespace

std::shared_ptr<const PostgresReading::Description> PostgresReading::Describe(const Caller& caller,
                                                                              uint64_t flushed) {
  const std::vector<LogMember>& members = caller.request.shared->members();
  const std::scoped_lock lock(describing_);
  if (members.size() == 1 || !described_models_.insert(caller.request.member.model).second) {
    return nullptr;
  }
  if (described_identity_ != IdentityOf(caller)) {
    std::vector<std::string> tables;
    tables.reserve(members.size());
    for (const LogMember& member : members) {
      tables.push_back(Postgres::TableSql(member.table));
    }
    description_ = std::make_shared<Description>(
        Description{flushed, std::make_shared<CatalogBatch>(caller.server, tables),
                    caller.slot.ReadPublications(), caller.slot.ReadState()});
    described_identity_ = IdentityOf(caller);
  }
  return description_;
}

uint64_t PostgresReading::Join(const Caller& caller, uint64_t flushed) {
  const std::string identity = IdentityOf(caller);
  const std::scoped_lock lock(mutex_);
  if (std::exchange(identity_, identity) == identity) {
    return end_;
  }
  end_ = flushed;
  caller.request.shared->SetEnd(PositionText(end_));
  snapshot_.reset();
  shares_.clear();
  // It spares the others a second turn, but they do not wait for it behind a long transaction.
  if (caller.request.shared->members().size() > 1 && !FindUnpublished(caller).empty()) {
    try {
      Adopt(caller, Export(caller, false));
    } catch (const PostgresError&) {
      return end_;
    }
  }
  return end_;
}

// Making a slot waits for the transactions that are under way, so none that commits after the
// snapshot began before the publications.
std::shared_ptr<PostgresReading::Snapshot> PostgresReading::Export(const Caller& caller,
                                                                   bool waits) {
  PublishNewTables(caller);
  auto snapshot = std::make_shared<Snapshot>();
  for (const auto& [name, publication] : caller.slot.ReadPublications()) {
    snapshot->publications.insert(publication.version);
  }
  snapshot->exporter = std::make_unique<Postgres>(caller.request.address, true);
  if (!waits) {
    snapshot->exporter->Query("SET lock_timeout = '1s'");
  }
  snapshot->slot = fmt::format("{}_{:x}", caller.slot.holds().slot(), RandomBits());
  const bool is_standby = IsStandby(caller.server);
  const std::shared_ptr<void> prompting = is_standby ? PromptPrimary(caller.server) : nullptr;
  const std::shared_ptr<void> waiting = WarnOfLongWait(fmt::format(
      "a snapshot of {} is waiting for the transactions that are writing there to end.{}",
      caller.server.name(),
      is_standby ? " If its primary is idle, run SELECT pg_log_standby_snapshot() on that." : ""));
  const engine::Row made = snapshot->exporter->Query(fmt::format(
      "CREATE_REPLICATION_SLOT {} TEMPORARY LOGICAL pgoutput EXPORT_SNAPSHOT", snapshot->slot))[0];
  snapshot->position = ParseLsn(*made[1]);
  snapshot->name = *made[2];
  return snapshot;
}

void PostgresReading::Adopt(const Caller& caller, std::shared_ptr<Snapshot> snapshot) {
  end_ = snapshot->position;
  caller.request.shared->SetEnd(PositionText(end_));
  snapshot_ = std::move(snapshot);
}

std::shared_ptr<const PostgresReading::Snapshot> PostgresReading::TakeSnapshot(
    const Caller& caller, uint64_t position, const std::string& publication_version) {
  const std::string& model = caller.request.member.model;
  const std::scoped_lock exporting(exporting_);
  std::unique_lock lock(mutex_);
  if (!snapshot_ || snapshot_->position < position || snapshot_->takers.contains(model) ||
      (!publication_version.empty() && !snapshot_->publications.contains(publication_version))) {
    snapshot_.reset();
    lock.unlock();
    std::shared_ptr<Snapshot> fresh = Export(caller, true);
    lock.lock();
    Adopt(caller, std::move(fresh));
  }
  snapshot_->takers.insert(model);
  return snapshot_;
}

// A hold from an earlier run of the server does not say where its model will want to start.
PostgresReading::Shares PostgresReading::SharesOfOthers(const Caller& caller,
                                                        const PostgresSlot& slot,
                                                        uint64_t confirmed) {
  const auto publications = slot.ReadPublications();
  Shares shares;
  for (const LogMember& member : caller.request.shared->members()) {
    const SlotHolds holds = HoldsOf(caller, member);
    const auto found = publications.find(holds.publication());
    if (found == publications.end() || !found->second.is_whole || found->second.is_partition ||
        caller.request.shared->HasFailed(member.model)) {
      continue;
    }
    const auto hold = holds.Furthest();
    const std::scoped_lock lock(mutex_);
    if (const auto known = shares_.find(member.model); known != shares_.end()) {
      if (known->second.to >= confirmed) {
        shares.insert(*known);
      }
    } else if (hold && !(snapshot_ && snapshot_->takers.contains(member.model))) {
      const bool is_sure = hold->epoch.empty() || hold->epoch == caller.epoch;
      const uint64_t from = is_sure ? std::max(hold->reached, confirmed) : confirmed;
      shares[member.model] = {&member, found->first, found->second.table_oid, from, from};
    }
  }
  return shares;
}

void PostgresReading::Drain(const Caller& caller, LogShare own, bool is_alone) {
  // The caller's own connection may be in a snapshot, which hides newer publications.
  std::optional<Postgres> other_connection;
  if (caller.server.is_in_transaction()) {
    other_connection.emplace(caller.request.address);
  }
  const PostgresSlot slot(other_connection ? *other_connection : caller.server,
                          caller.slot.holds());
  const uint64_t confirmed = slot.ReadState().value_or(PostgresSlot::State()).confirmed.value_or(0);
  Shares shares = is_alone ? Shares() : SharesOfOthers(caller, slot, confirmed);
  if (own.to < confirmed) {
    throw TransientError("another run has moved the replication slot on meanwhile");
  }
  shares[own.member->model] = own;
  std::vector<LogShare*> all;
  uint64_t least = own.to;
  for (LogShare& share : std::views::values(shares)) {
    all.push_back(&share);
    least = std::min(least, share.to);
  }
  std::unique_lock lock(mutex_);
  const uint64_t end = end_;
  lock.unlock();
  // The run before may have ended without moving the slot.
  const uint64_t movable = least > confirmed ? std::min(least, slot.Movable(caller.epoch)) : 0;
  ExtendFromEachStart(caller, all, end,
                      movable > confirmed ? std::optional(movable) : std::nullopt);
  lock.lock();
  for (auto& [model, share] : shares) {
    shares_[model] = std::move(share);
  }
}

MessageReader PostgresReading::ReadShare(const Caller& caller,
                                         const PostgresSlot::Publication& publication,
                                         uint64_t from) {
  const std::vector<LogMember>& members = caller.request.shared->members();
  const LogMember& member =
      *std::ranges::find(members, caller.request.member.model, &LogMember::model);
  std::unique_lock<std::mutex> slot_lock;
  bool is_alone = publication.is_partition;
  std::unique_lock lock(mutex_);
  for (const uint64_t end = end_;; lock.lock()) {
    if (identity_ != IdentityOf(caller)) {
      throw TransientError("the server of {} has started again", caller.server.name());
    }
    LogShare own{&member, caller.slot.holds().publication(), publication.table_oid, from, from};
    if (const auto known = shares_.find(member.model); known != shares_.end()) {
      const LogShare& share = known->second;
      is_alone = is_alone || !share.is_whole;
      if (share.is_whole && share.table_oid == own.table_oid && share.from <= from &&
          share.to >= from) {
        own = share;
      }
    }
    if (own.to >= end) {
      return MessageReader(own.spools);
    }
    is_alone = is_alone || has_shared_pass_failed_ || members.size() == 1;
    lock.unlock();
    // Another model may be reading for all.
    if (!slot_lock) {
      slot_lock = caller.slot.Lock();
      continue;
    }
    try {
      Drain(caller, std::move(own), is_alone);
    } catch (const PostgresError&) {
      // It may be the fault of one table, which must not stop the others.
      if (is_alone) {
        throw;
      }
      const std::scoped_lock noting(mutex_);
      has_shared_pass_failed_ = true;
    }
  }
}

void PostgresReading::Leave(const Caller& caller, uint64_t reached) {
  const std::string& model = caller.request.member.model;
  std::unique_lock lock(mutex_);
  shares_.erase(model);
  caller.request.shared->NoteStop(model, PositionText(reached));
  if (!caller.request.shared->IsDone()) {
    return;
  }
  const std::shared_ptr<Snapshot> snapshot = std::move(snapshot_);
  lock.unlock();
  // The commits stand whatever happens here, and the next run confirms again.
  try {
    if (snapshot && snapshot.use_count() == 1) {
      snapshot->exporter->Query("DROP_REPLICATION_SLOT " + snapshot->slot);
    }
    const auto slot_lock = caller.slot.Lock();
    const auto state = caller.slot.ReadState();
    if (state && !state->is_lost && state->lacks_failover) {
      Postgres(caller.request.address, true)
          .Query(fmt::format("ALTER_REPLICATION_SLOT {} (FAILOVER)", caller.slot.holds().slot()));
    }
    if (const uint64_t movable = caller.slot.Movable(caller.epoch);
        state && !state->is_lost && state->confirmed && movable > *state->confirmed) {
      ReplicationStream stream(caller.request.address, caller.slot.holds().slot(), movable,
                               {caller.slot.holds().publication()});
      stream.Confirm(movable);
      stream.Close();
    }
  } catch (const TransientError&) {
    return;
  } catch (const PostgresError&) {
    return;
  }
}

}  // namespace silt::sources::databases
