#pragma once

#include "sources/databases/cdc_columns.h"

namespace silt::sources::databases {

// Whether all columns of `key` are among `names`.
bool Covers(const std::vector<std::string>& names, const std::vector<std::string>& key);

// The rows of one commit of a CDC model, which are put together from the log and from snapshots.
class CdcBatch {
 public:
  // All of these must outlive it.
  CdcBatch(engine::Session& session, const Consumer& consumer, const CdcColumns& columns,
           const LoadedRows& loaded)
      : session_(session), consumer_(consumer), columns_(columns), loaded_(loaded) {}

  // Nothing if it has no rows.
  std::optional<engine::Relation> Rows() const;
  std::optional<int64_t> LastTruncation() const;
  // Whether the columns that the model's key is made from identify a row of the source.
  bool IsKeyUnique() const;

  // Adds the rows of a snapshot as insertions.
  void AddRows(const engine::Relation& rows);
  // Adds the log's change rows. It spoils them instead if they lack values that were never loaded.
  void AddChanges(ChangeBuffer& buffer);
  // Adds the change rows that lead from the loaded rows to those of the snapshot.
  void AddDifferences(const std::string& query, const engine::Relation& snapshot);
  void AddTruncations(const std::vector<int64_t>& sequences);

  std::optional<std::string> changes;  // Those from the log, if there are any.
  std::vector<int64_t> truncations;
  std::optional<int64_t> row_count;  // Nothing for all rows of the snapshot.
  int64_t sequence = 0;
  bool is_whole = false;
  bool has_new_keys = false;

 private:
  std::string Hold(engine::Relation relation);
  std::string Offer(const ChangeBuffer::Segment& segment, bool with_left_out);
  std::string NoChanges(bool with_left_out);
  std::optional<std::string> ChangeRowsOf(ChangeBuffer& buffer);
  void AddSurvivors(const std::string& change_rows, const std::optional<std::string>& rows);

  engine::Session& session_;
  const Consumer& consumer_;
  const CdcColumns& columns_;
  const LoadedRows& loaded_;
  std::vector<std::string> parts_;  // Queries for its rows.
  std::vector<engine::Relation> relations_;
};

}  // namespace silt::sources::databases
