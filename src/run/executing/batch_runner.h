#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "run/executing/batch_writer.h"
#include "run/executing/quality.h"
#include "run/planning/agenda.h"

namespace silt::run {

// Takes the batches of one model's run from the feed to their commits: binds the query, applies the
// constraints, lets the kind write, audits, and commits with the progress. It moves `agenda` and
// `result` on with each commit, and takes out of `orders` what they ask for only once.
class BatchRunner {
 public:
  BatchRunner(Workspace& workspace, const Step& step, RunOptions& options, Agenda& agenda,
              ModelResult& result);

  // The feed's current batch.
  void Run(sources::Feed& feed, const std::optional<TimeRange>& interval);
  // Switches the table to the batches that a rebuild has staged, in one commit.
  void PublishRebuild();
  // Throws if a state file is damaged.
  void CheckState() const;
  // Takes the records of an uncommitted batch out of the quarantine table.
  void SettleQuarantine() const;

 private:
  std::optional<kinds::Rows> Bind(sources::Feed& feed, const BatchWriter& writer,
                                  const project::Bindings& bindings,
                                  const engine::Relation& source) const;
  void KeepCompanionsRows(sources::Feed& feed, kinds::Rows& rows);
  project::Bindings BindingsFor(const std::optional<TimeRange>& interval, bool has_table) const;
  std::optional<schema::Schema> PrepareWriter(BatchWriter& writer, const kinds::Rows& rows,
                                              bool has_table);
  void TryBatch(sources::Feed& feed, const std::optional<TimeRange>& interval,
                Violations& violations);
  ModelResult Tally(sources::BatchCounts source, int64_t refused, const table::RowCounts& rows,
                    const Violations& violations) const;
  void PassOver(const std::optional<TimeRange>& interval);
  void NoteSchemaChange(const std::optional<schema::Schema>& old_columns);
  std::unique_ptr<kinds::Delegate> Delegate();
  void Screen(kinds::Rows& rows, Screened& screened, Violations& violations);
  void StoreRejects(const table::Change& change,
                    const std::vector<std::optional<std::string>>& queries) const;
  void Commit(table::Change& change, lake::Operation operation, table::Progress next,
              const project::Bindings& bindings);

  Workspace& workspace_;
  engine::Session& session_;
  const Step& step_;
  RunOptions& options_;
  Agenda& agenda_;
  ModelResult& result_;
  engine::Relation own_partitions_;  // Those of the batch before its companions joined it.
  bool may_be_distinct_;
  bool may_spill_early_ = true;
  bool has_told_dependants_ = false;
};

}  // namespace silt::run
