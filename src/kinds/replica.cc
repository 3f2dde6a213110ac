// REPLICA: the table equals that of a database, whether or not that has a key.

#include "engine/sql/quote.h"
#include "kinds/kind.h"
#include "kinds/replica_rows.h"

namespace silt::kinds {
namespace {

class Replica final : public Kind {
 public:
  explicit Replica(const project::Clause& clause)
      : place_(clause.place()), has_soft_deletes_(clause.Flag("soft_deletes", false)) {}

  project::KindTraits traits() const override {
    return {.mode = project::WriteMode::kUpsert,
            .takes_source_key = true,
            .keeps_history = has_soft_deletes_,
            .batch_dependence =
                has_soft_deletes_ ? "it keeps deleted rows, and the times of changes" : nullptr,
            .redo = project::Redo::kOverwritesLaterRows};
  }

  schema::Schema TableColumns(schema::Schema columns) const override {
    if (!has_soft_deletes_) {
      return columns;
    }
    for (const char* name : {kDeletedColumn, kChangedAtColumn}) {
      if (schema::FindField(columns, name) != nullptr) {
        place_.Fail(fmt::format(
            "soft_deletes adds the column {}, which the table has already. Rename that in a query, "
            "or name it in exclude_columns.",
            name));
      }
    }
    columns.push_back({kDeletedColumn, {schema::TypeId::kBoolean}});
    columns.push_back({kChangedAtColumn, {schema::TypeId::kTimestamp}});
    return columns;
  }

  std::string current_condition() const override {
    return has_soft_deletes_ ? fmt::format("NOT {}", kDeletedColumn) : "true";
  }

  table::RowCounts Write(table::Change& change, const Rows& rows, table::KindState& state,
                         lake::Operation& operation) const override {
    // Rows that were stored under another key may repeat this one.
    const bool has_same_key = std::exchange(state.marks, Json(rows.key)) == Json(rows.key);
    table::RowCounts counts;
    if (rows.have_new_keys || (!change.has_rows() && rows.is_comparison)) {
      change.session().warehouse().RecordRead(*change.table(), lake::AnyFile);
      counts = AppendRows(change, has_soft_deletes_ ? AsLiveRows(rows) : rows);
    } else if (rows.key.empty() || (rows.is_comparison && !has_same_key)) {
      counts = ApplyToBag(change, rows, has_soft_deletes_);
    } else {
      counts = has_soft_deletes_ ? ApplyKeepingDeleted(change, rows) : ApplyByKey(change, rows);
    }
    operation = MergeOperation(rows.key, counts);
    return counts;
  }

 private:
  project::Place place_;
  bool has_soft_deletes_;
};

}  // namespace

std::unique_ptr<Kind> MakeReplica(const project::Model& model) {
  model.kind.Allow({"soft_deletes"});
  return std::make_unique<Replica>(model.kind);
}

}  // namespace silt::kinds
