#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>

#include "engine/session.h"

namespace silt::sources::databases {

// The models of a warehouse share one replication slot for each database, which may move only as
// far as all of them have read. Each says how far that is in the name of an empty file.
class SlotHolds {
 public:
  struct Hold {
    uint64_t committed = 0;  // 0 for a snapshot that is not committed yet.
    uint64_t reached = 0;    // Up to here, the model has found nothing since.
    // The run of the server in which that was so. Empty if it is not known.
    std::string epoch;
  };

  SlotHolds(engine::Session& session, std::string slot, const std::string& model);
  // A slot's name is unique in its whole server, and says nothing of where the warehouse lies.
  static std::string SlotName(engine::Session& session, const std::string& database);

  const std::string& slot() const { return slot_; }
  // The model's own.
  const std::string& folder() const { return folder_; }
  std::string publication() const;

  // The furthest that goes with the position in the model's progress.
  std::optional<Hold> Find(uint64_t committed) const;
  // The furthest that goes with any position that has been committed.
  std::optional<Hold> Furthest() const;
  bool empty() const;
  // Notes that the model has failed, and returns since when it has. Set ends that.
  int64_t NoteFailure(int64_t now_micros) const;
  // Adds a hold for a snapshot, and gives its name for Release.
  std::string Add(uint64_t position, const std::string& epoch) const;
  void Release(const std::string& name) const;
  // Durably replaces the model's holds, unless one of them is further.
  void Set(const Hold& hold) const;
  void Remove() const;
  // Those of all models that have one of these publications. Others are on another server with a
  // database of the same name, or do not follow the log.
  std::vector<Hold> OfPublished(const std::set<std::string>& publications) const;

 private:
  std::vector<Hold> In(const std::string& folder) const;

  storage::Storage& storage_;
  std::string slot_;
  std::string model_;
  std::string folder_;
};

// Beside its holds, a model's folder has a file with this prefix for each project that defines it.
inline constexpr std::string_view kProjectMarker = "project-";

}  // namespace silt::sources::databases
