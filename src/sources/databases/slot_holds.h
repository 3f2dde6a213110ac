#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "engine/engine.h"

namespace silt::sources::databases {

// The models of a warehouse share one replication slot for each database, which may move only as
// far as all of them have read. Each says how far that is in an empty file, whose name holds its
// committed position and the position up to which it has found nothing since.
class SlotHolds {
 public:
  SlotHolds(engine::Engine& engine, const std::string& database, const std::string& model);

  const std::string& slot() const { return slot_; }
  // The model's own.
  const std::string& publication() const { return publication_; }

  // Where the model goes on reading, given the position in its progress.
  uint64_t ResumeFrom(uint64_t committed) const;
  // Adds a hold, for a snapshot that is not committed yet. Release takes it back.
  void Add(uint64_t position) const;
  void Release(uint64_t position) const;
  // Durably replaces the model's holds.
  void Set(uint64_t committed, uint64_t reached) const;
  void Remove() const;
  // Over all models. Nothing if none holds the slot.
  std::optional<uint64_t> Oldest() const;

 private:
  storage::Storage& storage_;
  std::string slot_;
  std::string publication_;
  std::string slot_folder_;
  std::string folder_;
};

}  // namespace silt::sources::databases
