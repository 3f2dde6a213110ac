#pragma once

#include <string>

#include "table/progress.h"

namespace silt::run {

// Columns that a waiting row has beside those of the source and engine::kRowIdColumn.
inline constexpr const char* kWaitBatchColumn = "__silt_batch";
inline constexpr const char* kWaitSinceColumn = "__silt_since";  // In microseconds.

// The rows of a source that wait for a match in another table, as state of the model's table. Rows
// that leave are listed by id, so that neither their coming nor their going rewrites the others.
class WaitingRows {
 public:
  WaitingRows(engine::Session& session, lake::TablePtr table, table::KindState state)
      : session_(session), table_(std::move(table)), state_(std::move(state)) {}

  const table::KindState& state() const { return state_; }
  int64_t count() const { return Member<int64_t>(state_.marks, "count").value_or(0); }
  // The id to give the next row.
  int64_t next_id() const { return Member<int64_t>(state_.marks, "next_id").value_or(0); }
  int64_t oldest_micros() const { return state_.marks.at("oldest"); }
  // As the source last had them. They include _metadata if has_metadata().
  schema::Schema columns() const { return schema::SchemaFromJson(state_.marks.at("columns")); }
  bool has_metadata() const { return state_.marks.at("has_metadata"); }
  // What the model's inputs were like when the rows were last tried.
  const Json& inputs() const { return state_.marks.at("inputs"); }
  // What to write after FROM.
  std::string sql() const;

  void SetColumns(const schema::Schema& columns, bool has_metadata);
  void SetInputs(Json inputs) { state_.marks["inputs"] = std::move(inputs); }
  // `rows` has the source's columns and ids from next_id() on, below `end_id`.
  void Add(table::Change& change, const std::string& rows, int64_t end_id, int64_t now_micros);
  // `ids` is a query for some of the rows, each once.
  void Remove(table::Change& change, const std::string& ids);
  void Clear() { state_ = {}; }
  // Must follow the calls above before state() is stored.
  void Settle(table::Change& change);
  // The same, but it never leaves a removed row in a segment.
  void Compact(table::Change& change);

 private:
  schema::Schema StoredColumns() const;

  engine::Session& session_;
  lake::TablePtr table_;
  table::KindState state_;
};

}  // namespace silt::run
