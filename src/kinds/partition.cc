// INCREMENTAL_BY_PARTITION: a batch replaces the partitions that its rows fall in.

#include "engine/sql/quote.h"
#include "kinds/kind.h"
#include "table/keys.h"

namespace silt::kinds {
namespace {

class ByPartition final : public Kind {
 public:
  ByPartition(const project::Clause& clause, project::Option option)
      : option_(std::move(option)),
        keys_(option_.Names()),
        traits_(WithCommonOptions(clause, {.mode = project::WriteMode::kReplaceGroups,
                                           .runs_on_spark = true,
                                           .batch_dependence = "each batch replaced its partitions",
                                           .redo = project::Redo::kOverwritesLaterRows})) {}

  project::KindTraits traits() const override { return traits_; }
  std::vector<std::string> key_columns() const override { return keys_; }

  schema::Schema TableColumns(schema::Schema columns) const override {
    RequireColumns(option_, keys_, columns);
    return columns;
  }

  // The rows are written first, so that the query runs once and need not be held.
  table::RowCounts Write(table::Change& change, const Rows& rows, table::KindState& /*state*/,
                         lake::Operation& operation) const override {
    engine::Session& session = change.session();
    table::RowCounts counts = AppendRows(change, rows, keys_);
    const engine::Relation partitions = session.Materialize(fmt::format(
        "SELECT DISTINCT {} FROM {}", engine::QuoteNames(keys_), change.WrittenRows().sql()));
    table::ReportNulls(session, keys_, partitions.sql(), rows.on_null);
    const table::RowsByFile replaced = session.CollectRows(
        fmt::format("SELECT t.{}, t.{} FROM {} t JOIN {} p ON {}", engine::kFileColumn,
                    engine::kRowColumn, change.Rows().sql(), partitions.sql(),
                    table::KeyCondition(session, keys_, "t", "p", partitions.sql())));
    change.Delete(replaced);
    counts.deleted = table::CountRows(replaced);
    operation = {"WRITE",
                 {{"mode", "Overwrite"}, {"partitionBy", ToText(keys_)}},
                 {{"numOutputRows", counts.inserted}, {"numDeletedRows", counts.deleted}}};
    return counts;
  }

 private:
  project::Option option_;
  std::vector<std::string> keys_;
  project::KindTraits traits_;
};

}  // namespace

std::unique_ptr<Kind> MakePartition(const project::Model& model) {
  model.kind.Allow({"partition_key", "lookback", "batch_size", "disable_restatement"});
  const project::Option* key = model.kind.Find("partition_key");
  key = key != nullptr ? key : model.header.Find("partitioned_by");
  if (key == nullptr) {
    model.kind.place().Fail(
        "INCREMENTAL_BY_PARTITION needs partitions. Add partitioned_by (day) to the header.");
  }
  return std::make_unique<ByPartition>(model.kind, *key);
}

}  // namespace silt::kinds
