#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "sources/databases/postgres.h"
#include "sources/databases/slot_holds.h"

namespace silt::sources::databases {

uint64_t ParseLsn(const std::string& text);
std::string FormatLsn(uint64_t position);

// What a model has on a Postgres server: its publication, and its share in the warehouse's slot.
class PostgresSlot {
 public:
  struct State {
    std::optional<uint64_t> confirmed;  // Nothing while it is being made.
    bool is_lost = false;
    int64_t retained_bytes = 0;
    // Whether standbys could keep a copy of it for a failover, and have not been told to.
    bool lacks_failover = false;
  };
  struct Publication {
    bool is_whole = false;  // Whether it sends every change of the table.
    bool has_generated = false;
    std::string version;  // It changes whenever the publication is altered.
    uint32_t table_oid = 0;
    bool is_partition = false;
  };

  // `server` must outlive it.
  PostgresSlot(Postgres& server, SlotHolds holds) : server_(server), holds_(std::move(holds)) {}
  PostgresSlot(engine::Session& session, Postgres& server, const std::string& model);

  const SlotHolds& holds() const { return holds_; }
  std::optional<State> ReadState() const;
  // `table` is as in SQL.
  std::optional<Publication> ReadPublication(const std::string& table) const;

  // Those of all models that have one table, by name.
  std::map<std::string, Publication> ReadPublications() const;
  // A slot has one reader at a time. This is held while it is read, made or dropped.
  std::unique_lock<std::mutex> Lock() const;

  // Makes the publication anew. Unless it `waits`, it fails after a second if the table is locked.
  void Publish(const std::string& table, bool waits = true) const;
  // Returns the statement if the user may not run it.
  std::optional<std::string> PublishGenerated() const;
  // How far the slot may move. It stays, at 0, until each model has checked that a server which has
  // started again still has all that the model has read.
  uint64_t Movable(const std::string& epoch) const;
  // Removes the model's publication and holds, and the slot if no other model has one. Returns what
  // it has removed from the server. Of a publication that another user owns, it only warns.
  std::vector<std::string> Withdraw() const;

 private:
  std::vector<SlotHolds::Hold> AllHolds() const;
  std::map<std::string, Publication> Publications(const std::string& is_table,
                                                  const std::string& condition) const;

  Postgres& server_;
  SlotHolds holds_;
};

}  // namespace silt::sources::databases
