#pragma once

#include <string>
#include <vector>

#include "kinds/kind.h"

namespace silt::kinds {

struct VersionRule {
  std::vector<std::string> keys;
  std::string valid_from;
  std::string valid_to;
  // The column that dates a row. If it is empty, the clock does.
  std::string updated_at;
  // Whether a row is a new version when `compared` differ, and not when it is later.
  bool compares_columns = false;
  std::vector<std::string> compared;  // Empty for all.
  bool closes_missing = false;
  // Whether a key's first version starts in 1970: in an empty table, and in any.
  bool first_load_from_epoch = true;
  bool new_keys_from_epoch = false;
};

// Adds the rows that are new versions, and closes those that they follow. A dated batch may have
// several versions of a key.
table::RowCounts WriteVersions(table::Change& change, const VersionRule& rule, const Rows& rows);

}  // namespace silt::kinds
