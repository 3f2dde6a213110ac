#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kinds/kind.h"

namespace silt::kinds {

inline constexpr const char* kStartColumn = "__START_AT";
inline constexpr const char* kEndColumn = "__END_AT";

struct EventRule {
  std::vector<std::string> keys;
  std::vector<std::string> sequence_by;
  std::optional<std::string> delete_when;
  std::optional<std::string> truncate_when;
  bool ignores_nulls = false;
  bool keeps_versions = false;
  // The columns whose change begins a version: all but `listed`, or only those.
  std::vector<std::string> listed;
  bool tracks_only_listed = false;
  std::optional<int64_t> tombstone_ms;  // Without it, deletions are remembered for good.

  // Whether the events that are kept have more than their keys.
  bool keeps_values() const { return keeps_versions || ignores_nulls; }
};

// Applies a batch of events. Those that still matter are kept as state, and the rows of each key in
// the batch are worked out from all of its events. So the order of their arrival does not show.
table::RowCounts ApplyEvents(table::Change& change, const EventRule& rule, const Rows& rows,
                             table::KindState& state);

// Throws if the state was kept under a rule that means something else.
void CheckSameRule(const EventRule& rule, table::KindState& state);

// Gives each kept event the values of the row that it stands behind. One without a row becomes a
// deletion, and keeps only its key and its place. Returns how many keys end in a deletion.
int64_t PurgeEvents(table::Change& change, const EventRule& rule, table::KindState& state);

}  // namespace silt::kinds
