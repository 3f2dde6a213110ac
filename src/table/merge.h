#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "table/edit.h"

namespace silt::table {

struct MergeClause {
  enum class When : uint8_t { kMatched, kNotMatched, kNotMatchedBySource };
  enum class Action : uint8_t { kUpdate, kDelete, kInsert, kNothing };

  When when = When::kMatched;
  std::optional<std::string> condition;
  Action action = Action::kNothing;
  bool takes_all_columns = false;  // UPDATE SET * or INSERT *
  // With empty paths, they go to the table's columns in order.
  std::vector<Assignment> assignments;
};

struct MergeSpec {
  std::string target_alias;
  std::string source_query;  // Run once.
  std::string source_alias;
  std::string condition;
  std::vector<MergeClause> clauses;
  // Whether columns and fields that the clauses bring are added to the table.
  bool evolves_schema = false;
  // Whether it is a model's, which comes with every batch and so is worth a larger index.
  bool recurs = false;
};

struct MergeCounts : RowCounts {
  int64_t source_rows = 0;
};

// MERGE as in Spark. It reads of the table only the columns that the conditions use, and then, for
// just the rows to update, those that keep their values. Throws if two source rows would each
// change the same row.
MergeCounts Merge(Change& change, const MergeSpec& spec);

}  // namespace silt::table
