#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/warehouse.h"
#include "lake/cursor.h"
#include "project/config.h"

namespace silt::run {

// How a model's definition differs from the one that the warehouse's table was built by.
enum class Edit : uint8_t { kNone, kSettings, kLogic };

// A model that is built in a branch. Its table there starts as a clone of the warehouse's.
struct BranchMember {
  enum class Mode : uint8_t {
    kFollow,       // Its logic is unchanged, and the clone takes in what changes upstream.
    kForwardOnly,  // The clone goes on under the new logic.
    kRebuild,      // All rows are computed anew.
  };

  engine::TableName name;
  std::string id;  // Changes whenever its table starts over from a new clone.
  Edit edit = Edit::kNone;
  Mode mode = Mode::kFollow;
  bool is_forced = false;  // Whether --full-refresh has asked for the rebuild.
  // Digests of its definition, and of the ids of the members that it reads.
  std::string definition;
  std::string parents;

  // The warehouse's table as it was cloned, if there was one, with the id and the parts of its
  // progress record.
  std::optional<lake::Cursor> base;
  int64_t base_progress = 0;
  Json base_parts;
  int64_t oldest_version = 0;  // From which on the clone has that table's history.
  bool is_cloned = false;      // Until it is, its name stands for the warehouse's table.

  // The warehouse's version as the branch last ran, which a diff goes by.
  std::optional<int64_t> compared_version;
  // Set if its last run has succeeded, after those of all that it reads: the version that this
  // left, or -1 if it has no table.
  std::optional<int64_t> finished_version;
  std::string failure;  // Of its last run.
};

// By engine::StoredName.
using BranchMembers = std::map<std::string, BranchMember>;

// A branch's folder, and the record there of what it holds. docs/storage-format.md gives the
// layout. A branch that has expired counts as absent. Threads may share it while none changes it.
class Branch {
 public:
  // Reads the record, if there is one. Throws UsageError for a name that no branch can have.
  Branch(storage::Storage& storage, const project::Config& config, std::string name);

  // The live ones, by name.
  static std::vector<Branch> List(storage::Storage& storage, const project::Config& config);
  // Those in the project's folder for branches and in the default one, live or not.
  static std::vector<Branch> ListEverywhere(storage::Storage& storage,
                                            const project::Config& config);
  static void RemoveExpired(storage::Storage& storage, const project::Config& config);
  // The oldest version of the warehouse's table that a live branch needs.
  static std::optional<int64_t> OldestVersionHeld(storage::Storage& storage,
                                                  const project::Config& config,
                                                  const lake::Table& table);

  const std::string& name() const { return name_; }
  const std::string& id() const { return id_; }
  bool exists() const { return !id_.empty(); }
  // Throws UsageError unless it exists.
  void Require() const;
  int64_t used_ms() const { return used_ms_; }
  int64_t expires_ms() const { return expires_ms_; }
  // Whether its record has changed since it was read.
  bool IsOutdated() const;

  const std::string& folder() const { return folder_; }
  const std::string& warehouse() const { return config_->warehouse; }
  // The two translate between a place in the warehouse and the same in the branch. The second gives
  // nothing for a place outside the branch's tables.
  std::string InBranch(const std::string& path) const;
  std::optional<std::string> InWarehouse(const std::string& path) const;
  // The branch's own table for one of the warehouse. It need not exist.
  lake::TablePtr TableFor(const engine::Warehouse& warehouse, const lake::Table& table) const;
  // For a table whose root lies in the branch.
  static lake::TablePtr WithOwnLog(const lake::Table& table);

  // With those that a run was about to clone when it stopped, so that its choices are not lost.
  BranchMembers KnownMembers() const;
  // Null unless the model is a member.
  const BranchMember* Find(const engine::TableName& model) const;
  // Whether the name stands for a table of the branch, which includes its members' quarantines.
  bool Hides(engine::TableName table) const;

  // Keeps other processes from changing the branch, and reads its record anew. Throws BusyError.
  [[nodiscard]] std::unique_ptr<storage::Lock> Lock();
  // Writes the record durably, which starts the branch if need be, and puts off its expiry.
  void Save();
  void Remove();

  BranchMembers members;
  // By the id of each table of the warehouse that it uses, the oldest version that it needs.
  std::map<std::string, int64_t> holds;

 private:
  Branch(storage::Storage& storage, const project::Config& config, std::string name,
         const std::string& parent_folder);
  static std::vector<Branch> ListAll(storage::Storage& storage, const project::Config& config,
                                     const std::string& parent_folder);
  std::string RecordPath() const;
  void Read();

  storage::Storage* storage_;
  const project::Config* config_;
  std::string name_;
  std::string folder_;
  BranchMembers uncloned_;
  std::string text_;  // Of the record, as it was read.
  std::string id_;
  int64_t used_ms_ = 0;
  int64_t expires_ms_ = 0;
};

}  // namespace silt::run
