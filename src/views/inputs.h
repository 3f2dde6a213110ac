#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "table/changes.h"
#include "views/plan.h"

namespace silt::views {

// The view cannot go on from its last refresh. The message says why.
class CannotContinue : public Error {
 public:
  using Error::Error;
};

enum class When : uint8_t { kOld, kNew };

// The tables that a plan reads: as they were at the last refresh, as they are pinned now, and what
// lies between.
class Inputs {
 public:
  Inputs(engine::Session& session, const Plan& plan);

  // For the versions that are pinned now.
  Json Marks() const;
  // Reads the logs since `marks`. Throws CannotContinue, or lake::ConflictError if they are newer
  // than what is pinned.
  void Follow(const Json& marks);

  engine::ScanSpec Rows(const Node& scan, When when);
  // Empty until Follow is called.
  const table::SignedFiles& Changes(const Node& scan) const { return TableOf(scan).changes; }
  engine::ScanSpec Latest(const Node& scan) const {
    return engine::ScanSpec::Of(TableOf(scan).latest);
  }

  // The share of its input that each sampled filter keeps.
  std::map<const Node*, double> filter_shares;

 private:
  struct Table {
    std::string name;
    lake::SnapshotPtr latest;
    std::vector<std::string> used_columns;
    int64_t old_version = 0;
    lake::SnapshotPtr old;  // Loaded when it is first needed.
    table::SignedFiles changes;
  };

  const Table& TableOf(const Node& scan) const {
    return tables_.at(engine::StoredName(scan.table));
  }
  static void FollowTable(Table& input, const Json& mark);

  std::map<std::string, Table> tables_;
};

// The oldest version of that table from which a view with these marks has yet to read changes.
std::optional<int64_t> VersionRead(const Json& marks, const std::string& table_id);

}  // namespace silt::views
