#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/warehouse.h"

// Finds where a query looks the rows of its source up in other tables, and derives queries that
// tell which rows are turned away there.
namespace silt::engine {

// A column that the source must have for the derived queries, and which identifies its rows.
inline constexpr const char* kRowIdColumn = "__silt_id";

struct JoinTraceRequest {
  std::string source;                   // Its dotted name.
  std::vector<std::string> own_tables;  // Those that do not count as other tables.
  bool has_metadata = false;
  // Whether a query can be bound. Without this, no queries are derived.
  std::function<bool(const std::string& query)> binds;
};

struct JoinTrace {
  // Of the first inner join, IN or EXISTS, and of the first outer join that keeps the source's
  // rows.
  std::optional<int> inner_line;
  std::optional<int> outer_line;
  // For each SELECT with such an inner one: the ids that pass its conditions on the source alone
  // and find no match, each with whether another part of that row does find one.
  std::vector<std::string> unmatched;
  // The ids of the rows that the whole query makes output from.
  std::string emitted;
};

// Throws SqlError unless `query` is one query.
JoinTrace TraceJoins(std::string_view query, const JoinTraceRequest& request);

}  // namespace silt::engine
