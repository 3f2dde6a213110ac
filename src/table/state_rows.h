#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "table/change.h"

namespace silt::table {

// Rows that a source or a kind keeps from batch to batch, as Parquet segments among the table's
// state files. They become current with the progress record that lists the segments.
class StateRows {
 public:
  // Gives a query over `rows`, which is SQL to follow FROM, that leaves out those not needed again.
  // `are_all` says that no older segment remains.
  using Reducer = std::function<std::string(const std::string& rows, bool are_all)>;

  // `segments` is the list in the next progress record, which the calls below edit.
  // Rows whose columns change from batch to batch are read as `columns`, and written by Storing.
  StateRows(Change& change, std::vector<std::string>& segments, schema::Schema columns = {})
      : change_(change), segments_(segments), columns_(std::move(columns)) {}

  bool empty() const { return segments_.empty(); }
  // What to write after FROM, unless it is empty. Throws if a segment is missing.
  std::string sql() const { return Read(0); }
  // At least the rows with the wanted keys, for a query that selects `*`. It must not be empty.
  engine::Relation WithKeys(engine::Lookup lookup) const;
  static std::string Read(const lake::TablePtr& table, std::span<const std::string> segments);
  // There need be no segment.
  static std::string Read(engine::Session& session, const lake::TablePtr& table,
                          std::span<const std::string> segments, const schema::Schema& columns);
  // These columns of the query, in types that can later be read as any wider ones.
  static std::string Storing(const schema::Schema& columns, const std::string& query);

  // Writes a segment and merges it with the last ones of like size, so that there are few, and a
  // row is rewritten only a few times.
  void Add(const std::string& query, const Reducer& reduce);
  void Replace(const std::string& query);
  // Merges all segments into one.
  void Compact(const Reducer& reduce);
  // Keeps only the rows that meet the condition, each in the types that it has.
  void Filter(const std::string& condition);
  // Those that any segment has, each in its latest type.
  schema::Schema StoredColumns() const;
  int64_t Count(const std::string& condition = "true") const;

 private:
  std::string Read(size_t first) const;
  int64_t SizeOf(size_t index) const;
  std::string Write(const std::string& query);

  Change& change_;
  std::vector<std::string>& segments_;
  schema::Schema columns_;
};

// For a purge to say that state has the keys of so many deleted rows. Empty if it has none.
std::string DescribeTombstones(int64_t count);

}  // namespace silt::table
