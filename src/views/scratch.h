#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "views/plan.h"

namespace silt::views {

// Rows in a temporary table, so that they are worked out once and DuckDB knows their number.
struct Held {
  std::string sql;  // To follow FROM.
  int64_t count = 0;
};

// Asks for only those rows of a node whose columns have values that some held rows have.
struct Keys {
  struct Part {
    ColumnId column = 0;  // The node's.
    ColumnId held = 0;
    bool matches_nulls = false;
  };

  Held rows;
  std::vector<Part> parts;  // With none, it asks for all rows.

  // Only the parts for which `to` gives a column, under that column. That may ask for more rows.
  Keys Through(const std::function<std::optional<ColumnId>(ColumnId)>& to) const;
  // Only the parts on these columns.
  Keys On(const Columns& columns) const;
};

// The temporary tables and scans of one refresh, which live as long as it does.
class Scratch {
 public:
  Scratch(engine::Session& session, const Plan& plan) : session_(session), plan_(plan) {}

  engine::Session& session() const { return session_; }
  Held Hold(const std::string& query);
  // What to write after FROM, to read `columns` of the spec by name. It may leave out rows that the
  // keys do not ask for. `fields` names the spec's columns for the keys'.
  std::string Scan(engine::ScanSpec spec, const std::map<ColumnId, std::string>& fields,
                   const Keys& keys, const std::vector<std::string>& columns);
  // The rows of `query` that the keys ask for.
  std::string Matching(const std::string& query, const Keys& keys);
  // The same for a query that gives only rows which `applied`, a part of the keys, asks for.
  std::string Completing(const std::string& query, const Keys& keys, const Keys& applied) {
    return applied.parts.size() == keys.parts.size() ? query : Matching(query, keys);
  }
  // A condition on a time column that holds wherever `value`, which rounds it, is among the keys.
  std::string Bounds(const Expression& value, const Keys& keys, const Keys::Part& part);

 private:
  struct Extent {
    bool has_null = false;
    std::optional<std::string> least;
    std::optional<std::string> greatest;
  };

  const Extent& ExtentOf(const Held& rows, ColumnId column);
  const engine::ValueRanges& RangesOf(const Held& rows, ColumnId column);

  engine::Session& session_;
  const Plan& plan_;
  std::vector<engine::Relation> relations_;
  std::map<std::pair<std::string, ColumnId>, Extent> extents_;
  std::map<std::pair<std::string, ColumnId>, engine::ValueRanges> ranges_;
};

}  // namespace silt::views
