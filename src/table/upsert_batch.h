#pragma once

#include <string>
#include <vector>

#include "table/upsert.h"

namespace silt::table {

// The rows of an upsert, reduced to one for each key. The table's columns are named c0, c1 and so
// on, so that no name of the user's can hide `rowid`. If the rule has deletes there are two more:
// `is_delete`, and `is_reborn` for a key that was deleted and inserted again.
class UpsertBatch {
 public:
  // Throws if rows of the query share a key, differ, and tie for newest.
  UpsertBatch(Change& change, const UpsertRule& rule, const schema::Schema& query_columns,
              const std::string& query, bool may_slice = false);

  // With `may_slice`, a batch that is large for the memory limit holds a part of its keys at a
  // time. Moves to the next part, if there is one.
  bool NextSlice();

  const std::string& sql() const { return rows_.sql(); }
  int64_t size() const { return size_; }
  // Before they were reduced.
  int64_t query_size() const { return query_size_; }
  // alias.cN for the table's column `name`.
  std::string Column(std::string_view alias, std::string_view name) const;
  // These columns for a SELECT list, under the table's names.
  std::string Outputs(std::string_view alias, const std::vector<std::string>& names) const;
  // For the stored rows of its keys, with their order_by.
  engine::Lookup KeyLookup() const;
  bool HasNullIn(const std::string& key) const;
  // As "id = 7", for the first row that these clauses of a SELECT leave.
  std::string ShowKey(std::string_view clauses) const;

  // Leaves out rows that are older than a deletion of their key, and adds the batch's deletions to
  // these segments of state. Only for a rule with order_by and deletes.
  void ApplyTombstones(Change& change, std::vector<std::string>& segments);

  // SQL for one value that sorts as these do together, with NULL lowest.
  static std::string SortKey(const std::vector<std::string>& values);

 private:
  std::vector<std::string> Columns(std::string_view alias,
                                   const std::vector<std::string>& names) const;
  std::string SameKey(std::string_view left, std::string_view right) const;
  int64_t CountKeys();
  void KeepNewest(const std::vector<std::string>& order, int64_t key_count);
  void ApplyChangeRows();
  [[noreturn]] void FailOnTie() const;

  engine::Session& session_;
  const schema::Schema& schema_;
  const UpsertRule& rule_;
  engine::Relation all_rows_;
  int64_t slice_count_ = 0;
  int64_t next_slice_ = 0;
  engine::Relation rows_;
  int64_t size_ = 0;
  int64_t query_size_ = 0;
  std::vector<std::string> keys_with_nulls_;
};

}  // namespace silt::table
