#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/session.h"

// A promotion gives several tables new rows and progress at once. All that it needs is first staged
// in the warehouse, and one marker then makes it pending. From there on, any command decides it and
// commits what is left of it. docs/storage-format.md gives the layout.
//
// A lock may be lost, so a run may commit to a table while that is being promoted. The run looks
// for a marker after its commit, and the promotion looks for such a commit after its marker. So
// either the promotion is called off, or the run keeps its input for the promoted table to load.
namespace silt::run {

// Each table's commit has the promotion's id as this application's version.
inline constexpr const char* kPromotionAppId = "silt-promotion";
// In a staged progress record, a cursor with this member moves to the commit of the table that has
// that place in the promotion.
inline constexpr const char* kPromotedInputKey = "promoted_input";

struct Promotion {
  struct Table {
    std::string folder;  // From the warehouse's root.
    // The progress record to commit, or null for a quarantine.
    Json progress;
    // Whether the record's logic counts from this commit on.
    bool starts_logic = false;
    // The id of the table's progress record when the promotion was checked.
    int64_t checked_progress = 0;
  };

  int64_t id = 0;  // Later ones are greater.
  std::string branch;
  std::string branch_id;      // Empty if it undoes that branch's promotion.
  std::vector<Table> tables;  // Each after those that it reads.
};

// Any thread may call it.
class PromotionLog {
 public:
  PromotionLog(storage::Storage& storage, std::string warehouse);

  // Those that are kept, oldest first. Some may never have become pending.
  std::vector<int64_t> List() const;
  std::optional<Promotion> Read(int64_t id) const;
  std::vector<Promotion> Pending() const;

  // This comes before its logs are staged.
  void Record(const Promotion& promotion) const;
  // The log whose newest version the table at that place in the promotion is to equal. Without a
  // commit, it stands for no rows.
  lake::TablePtr StagedLog(const lake::Table& table, int64_t id, size_t place) const;
  // Makes a promotion pending whose logs are staged. Throws, having changed nothing that anyone
  // sees, if a table cannot take its commit.
  void Begin(engine::Session& session, const Promotion& promotion) const;
  // Makes the commits that are missing, calls `after_commits`, and ends the promotion. Several
  // processes may do so at once. Returns false, having committed nothing, if a run has overtaken
  // it.
  bool Finish(engine::Session& session, const Promotion& promotion,
              const std::function<void()>& after_commits) const;
  bool HasGoneAhead(int64_t id) const;
  // Whether a promotion has replaced this version of a table, or may yet do so.
  bool MayReplace(const lake::TablePtr& table, int64_t version) const;

  // Removes the logs that killed promotions have staged for this table. The caller holds its model.
  void RemoveLeftoversOf(const lake::Table& table) const;

  // Keeps sessions from seeing a part of a promotion.
  engine::PrematureTest MakePrematureTest() const;

 private:
  std::string FolderOf(int64_t id) const;
  std::string MarkerOf(int64_t id) const;
  bool GoesAhead(engine::Session& session, const Promotion& promotion) const;
  void Commit(engine::Session& session, const Promotion& promotion) const;
  void Tidy() const;

  storage::Storage& storage_;
  std::string warehouse_;
  std::string folder_;
};

// The table as of its commit in the promotion. `latest` must have that in its history.
lake::SnapshotPtr PromotedVersion(const lake::SnapshotPtr& latest, int64_t id);

}  // namespace silt::run
