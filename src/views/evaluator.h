#pragma once

#include <map>
#include <optional>
#include <string>

#include "table/bags.h"
#include "views/node_state.h"

// Works out, for each node of a plan, its rows before and after the inputs' changes, and the
// difference between the two as rows with a weight. As bags, new = old + changes.
namespace silt::views {

inline constexpr const char* kWeight = table::kWeightColumn;

// A query for a node's outputs and kWeight.
struct Changes {
  std::string sql;
  bool has_removals = false;
  // Whether rows may cancel each other. Such rows may be in neither the old state nor the new.
  bool may_cancel = false;
};

class Evaluator {
 public:
  struct Settings {
    int64_t old_micros = 0;
    int64_t new_micros = 0;
    // Whether rows that cancel are dropped after every node, so that no expression can fail on one.
    bool is_careful = false;
  };

  // Edits `state`, and writes its files as a part of `change`.
  Evaluator(table::Change& change, const Plan& plan, Inputs& inputs, table::KindState& state,
            const Settings& settings);

  Scratch& scratch() { return scratch_; }

  // One of these two comes first. The first works out the nodes' state from scratch.
  void BuildState();
  void AdvanceState();

  // A query for the node's outputs.
  std::string Rows(const Node& node, When when, const Keys& keys = {});
  // Nothing if there are none.
  const std::optional<Changes>& ChangesOf(const Node& node);
  // The same with no rows that cancel, and held.
  const std::optional<Held>& Settled(const Node& node);

 private:
  // Rows that have been joined with some inputs of an inner join.
  struct Partial {
    std::set<size_t> joined;
    Held rows;
    Columns columns;
    bool is_weighted = false;
  };

  // evaluator.cc
  bool IsTouched(const Node& node);
  std::string AtTime(const Expression& value, When when) const;
  std::string ScanRows(const Node& node, engine::ScanSpec spec, const Keys& keys);
  std::string ProjectRows(const Node& node, When when, const Keys& keys);
  std::string UnionRows(const Node& node, When when, const Keys& keys);
  std::optional<Changes> Derive(const Node& node);
  std::optional<Changes> ScanChanges(const Node& node);
  std::optional<Changes> FilterChanges(const Node& node);
  std::optional<Changes> UnionChanges(const Node& node);
  // The node's outputs, with what it computes, over rows of its input.
  static std::string OutputsOf(const Node& node);
  static std::string BranchOutputs(const Node& node, size_t index);
  static Changes Difference(const Node& node, const std::string& new_rows,
                            const std::string& old_rows);
  static std::optional<Changes> Sum(const std::vector<Changes>& terms);

  // inner_join.cc
  std::string JoinRows(const Node& node, When when, const Keys& keys);
  std::optional<Changes> JoinChanges(const Node& node);
  size_t NextInput(const Node& node, const Partial& partial, const std::set<size_t>& preferred);
  Partial Extend(const Node& node, const Partial& partial, size_t index, When when);

  // side_join.cc
  std::string SideRows(const Node& node, When when, const Keys& keys);
  std::optional<Changes> SideChanges(const Node& node);
  std::string SideJoin(const Node& node, const Held& left, When when, const std::string& weight);
  void AddByPresence(const Node& node, const Held& left, std::vector<Changes>& terms);

  // aggregate.cc
  std::string AggregateRows(const Node& node, When when, const Keys& keys);
  void BuildAggregate(const Node& node);
  std::optional<Changes> AggregateChanges(const Node& node);

  // ordered.cc
  NodeStates::Layout PlainLayout(const Node& node) const;
  std::string WindowRows(const Node& node, When when, const Keys& keys);
  void BuildWindow(const Node& node);
  std::optional<Changes> WindowChanges(const Node& node);
  std::string TopRows(const Node& node, When when);
  void BuildTop(const Node& node);
  bool AdvanceTop(const Node& node, const Held& changes);
  std::optional<Changes> TopChanges(const Node& node);

  const Plan& plan_;
  Inputs& inputs_;
  Settings settings_;
  Scratch scratch_;
  NodeStates states_;
  std::map<const Node*, bool> is_touched_;
  std::map<const Node*, std::optional<Changes>> changes_;
  std::map<const Node*, std::optional<Held>> settled_;
};

// The keys that `rows` of a window's or aggregate's input have, on the columns of that input.
Keys KeysOfGroups(const Node& node, const Held& rows);

}  // namespace silt::views
