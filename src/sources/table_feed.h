#pragma once

#include "lake/cursor.h"
#include "sources/source.h"

namespace silt::sources {

// What STREAM and CHANGES share: following another table's log from a marked version. The first
// batch is the table's rows, and each later one is all commits since the mark.
class TableFeed : public Feed {
 public:
  // The option `table`.
  static engine::TableUse ReadTable(const project::Clause& clause, const Consumer& consumer);

  // If `follows_rebuilds`, the table's being rebuilt shows among its changes. Else the model is
  // rebuilt too.
  TableFeed(const FeedRequest& request, engine::TableName table, bool follows_rebuilds);

  Pending Preview() override;
  bool Next() override;
  std::optional<engine::Relation> Rows() override { return rows_; }
  BatchEnd Finish(table::Change& change, table::Progress& progress) override;
  std::string Close() override;

 protected:
  struct Batch {
    engine::Relation rows;
    int64_t count = 0;
  };

  virtual Batch ReadAll(const lake::SnapshotPtr& snapshot) = 0;
  // Nothing if the commits from `first` on bring no rows.
  virtual std::optional<Batch> ReadSince(const lake::SnapshotPtr& latest, int64_t first) = 0;

  // What to add to each _sequence.
  int64_t sequence_offset() const;
  engine::Session& session() const { return session_; }
  std::string table_name() const { return engine::DisplayName(name_); }

 private:
  bool IsAtMark() const;
  void PinTable();
  void CheckSameTable() const;

  engine::Session& session_;
  engine::TableName name_;
  bool follows_rebuilds_;
  int64_t most_idle_commits_;
  Json mark_;
  std::optional<lake::Cursor> cursor_;  // The part of the mark that says how far it has read.
  bool is_done_ = false;
  lake::SnapshotPtr latest_;
  table::Progress upstream_;
  std::optional<engine::Relation> rows_;
  int64_t count_ = 0;
};

// None of the table's rows, as `outputs` select them.
engine::Relation NoRowsOf(engine::Session& session, engine::TableName table,
                          std::string_view outputs);

}  // namespace silt::sources
