#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "sources/databases/change_log.h"
#include "sources/databases/log_shares.h"
#include "sources/databases/postgres_slot.h"

namespace silt::sources::databases {

// What the models of one run share of a Postgres server: where they stop, one snapshot, and one
// pass over the log. Whichever model needs a thing first makes it for all.
class PostgresReading {
 public:
  // The model that calls.
  struct Caller {
    const LogRequest& request;
    Postgres& server;
    const PostgresSlot& slot;
    const std::string& epoch;
  };

  // It can be imported for as long as it lives.
  struct Snapshot {
    std::unique_ptr<Postgres> exporter;
    std::string slot;  // A temporary one, which starts at the snapshot.
    std::string name;
    uint64_t position = 0;
    std::set<std::string> publications;  // The versions of those that were made before it.
    std::set<std::string> takers;
  };

  // What the catalog said of the run's tables when the log had got at least so far.
  struct Description {
    uint64_t flushed = 0;
    std::shared_ptr<CatalogBatch> batch;
    std::map<std::string, PostgresSlot::Publication> publications;
    std::optional<PostgresSlot::State> slot;
  };

  // Null for a run of one model, and for one that has asked before and may have found it outdated.
  std::shared_ptr<const Description> Describe(const Caller& caller, uint64_t flushed);
  // Returns the end. The first caller sets it to `flushed`, or to a snapshot if one will be needed.
  uint64_t Join(const Caller& caller, uint64_t flushed);
  // One at the end, which it moves on if need be. It is no older than `position` and than this
  // version of the caller's publication, if it has one. A caller gets no snapshot twice.
  std::shared_ptr<const Snapshot> TakeSnapshot(const Caller& caller, uint64_t position,
                                               const std::string& publication_version);
  // At least the transactions of the caller's table that commit from `from` up to the end.
  MessageReader ReadShare(const Caller& caller, const PostgresSlot::Publication& publication,
                          uint64_t from);
  // The caller has committed all before `reached`. After the last one, the slot moves on.
  void Leave(const Caller& caller, uint64_t reached);

 private:
  using Shares = std::map<std::string, LogShare>;  // By model.

  std::string PositionText(uint64_t position) const { return identity_ + FormatLsn(position); }
  static std::shared_ptr<Snapshot> Export(const Caller& caller, bool waits);
  void Adopt(const Caller& caller, std::shared_ptr<Snapshot> snapshot);
  Shares SharesOfOthers(const Caller& caller, const PostgresSlot& slot, uint64_t confirmed);
  void Drain(const Caller& caller, LogShare own, bool is_alone);

  std::mutex describing_;  // It guards the three below.
  std::string described_identity_;
  std::shared_ptr<const Description> description_;
  std::set<std::string> described_models_;

  std::mutex exporting_;
  std::mutex mutex_;      // It guards all below, and is taken last.
  std::string identity_;  // Of the slot and of the server's run.
  uint64_t end_ = 0;
  std::shared_ptr<Snapshot> snapshot_;
  Shares shares_;
  bool has_shared_pass_failed_ = false;
};

}  // namespace silt::sources::databases
