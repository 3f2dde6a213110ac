#include "run/executing/waiting_rows.h"

#include "engine/analysis/join_trace.h"
#include "table/state_rows.h"

namespace silt::run {
namespace {

std::string KeepAll(const std::string& rows, bool /*are_all*/) {
  return "FROM " + rows;
}

}  // namespace

schema::Schema WaitingRows::StoredColumns() const {
  schema::Schema stored = columns();
  for (const char* name : {engine::kRowIdColumn, kWaitBatchColumn, kWaitSinceColumn}) {
    stored.push_back({name, {schema::TypeId::kLong}});
  }
  return stored;
}

std::string WaitingRows::sql() const {
  const std::string rows =
      table::StateRows::Read(session_, table_, state_.segments.at("rows"), StoredColumns());
  const auto gone = state_.segments.find("gone");
  return gone == state_.segments.end()
             ? rows
             : fmt::format("(FROM {} ANTI JOIN {} USING ({}))", rows,
                           table::StateRows::Read(table_, gone->second), engine::kRowIdColumn);
}

void WaitingRows::SetColumns(const schema::Schema& columns, bool has_metadata) {
  state_.marks["columns"] = schema::SchemaToJson(columns);
  state_.marks["has_metadata"] = has_metadata;
}

void WaitingRows::Add(table::Change& change, const std::string& rows, int64_t end_id,
                      int64_t now_micros) {
  const int64_t added = session_.QueryInteger("SELECT count(*) FROM " + rows);
  if (added == 0) {
    return;
  }
  table::StateRows(change, state_.segments["rows"], StoredColumns())
      .Add(table::StateRows::Storing(
               StoredColumns(),
               fmt::format("SELECT *, {} AS {}, {} AS {} FROM {}", table::NextBatch(change),
                           kWaitBatchColumn, now_micros, kWaitSinceColumn, rows)),
           KeepAll);
  state_.marks["oldest"] = count() == 0 ? now_micros : oldest_micros();
  state_.marks["count"] = count() + added;
  state_.marks["next_id"] = end_id;
}

void WaitingRows::Remove(table::Change& change, const std::string& ids) {
  int64_t removed = 0;
  const engine::Relation held = session_.Materialize(ids, &removed);
  if (removed == 0) {
    return;
  }
  state_.marks["count"] = count() - removed;
  state_.marks["gone"] = state_.marks.value("gone", int64_t{0}) + removed;
  table::StateRows(change, state_.segments["gone"]).Add("FROM " + held.sql(), KeepAll);
  state_.marks["oldest"] =
      session_.QueryInteger(fmt::format("SELECT min({}) FROM {}", kWaitSinceColumn, sql()));
}

void WaitingRows::Settle(table::Change& change) {
  if (count() == 0 || state_.marks.value("gone", int64_t{0}) > count()) {
    Compact(change);
  }
}

void WaitingRows::Compact(table::Change& change) {
  if (count() == 0) {
    Clear();
  } else {
    const std::string rest = table::StateRows::Storing(StoredColumns(), "FROM " + sql());
    table::StateRows(change, state_.segments["rows"]).Replace(rest);
    state_.segments.erase("gone");
    state_.marks.erase("gone");
  }
}

}  // namespace silt::run
