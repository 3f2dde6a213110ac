#pragma once

#include <string>
#include <vector>

#include "table/progress.h"
#include "views/inputs.h"
#include "views/scratch.h"

namespace silt::views {

// In the layout of an aggregate, this follows the group's keys.
inline constexpr const char* kRowCount = "__silt_rows";

// The rows that a plan's nodes keep between refreshes. They are segments among the view's state
// files, so they become current in the same commit as its rows, and no reader sees them.
class NodeStates {
 public:
  struct Field {
    std::string name;
    ColumnType type;
  };
  using Layout = std::vector<Field>;

  // Edits `next`, which starts as the last refresh left it.
  NodeStates(table::Change& change, Scratch& scratch, table::KindState& next);

  // A query for the node's rows. Where rows were put by key, `row_keys` names those columns.
  std::string Read(const Node& node, When when, const Layout& layout, const Columns& row_keys,
                   const Keys& keys);
  void Replace(const Node& node, const Layout& layout, const Columns& row_keys,
               const std::string& query);
  // Adds rows that hide the earlier ones with the same keys. `is_live` is false for a row that only
  // hides.
  void Put(const Node& node, const Layout& layout, const Columns& row_keys,
           const std::string& query, const std::string& is_live);

  // Leaves out the rows that later ones hide, and the groups that have no rows any more.
  static void Compact(table::Change& change, table::KindState& state);

  // Whether a top's state holds all rows of its input.
  bool IsComplete(const Node& node) const;
  void SetComplete(const Node& node, bool is_complete);

 private:
  std::string Stored(const Layout& layout, const Columns& row_keys, const std::string& query) const;

  table::Change& change_;
  Scratch& scratch_;
  table::KindState& next_;
  std::map<std::string, std::vector<std::string>> before_;
};

}  // namespace silt::views
