// INCREMENTAL_BY_UNIQUE_KEY: keeps the newest row of each key.

#include "base/strings.h"
#include "kinds/kind.h"
#include "table/upsert.h"

namespace silt::kinds {
namespace {

class UniqueKey final : public Kind {
 public:
  explicit UniqueKey(const project::Clause& clause)
      : column_options_({clause.Require("unique_key", "id")}) {
    keys_ = column_options_[0].Names();
    if (const project::Option* order_by = clause.Find("order_by")) {
      column_options_.push_back(*order_by);
      order_by_ = order_by->Names();
      if (std::ranges::all_of(order_by_,
                              [&](const auto& name) { return ContainsIgnoreCase(keys_, name); })) {
        order_by->place().Fail(
            "rows of one key are equal in these columns, so they would order nothing. "
            "Name a column such as a version or a time of change.");
      }
    }
  }

  Traits traits() const override { return {.is_keyed = true}; }
  std::vector<std::string> sort_columns() const override { return keys_; }

  void CheckColumns(const delta::Schema& columns) const override {
    for (const project::Option& option : column_options_) {
      for (const std::string& name : option.Names()) {
        if (delta::FindField(columns, name) == nullptr) {
          option.place().Fail(fmt::format("{} names {}, which the query does not give. {}",
                                          option.name(), name,
                                          Suggest(name, delta::FieldNames(columns))));
        }
      }
    }
  }

  table::RowCounts Write(table::Change& change, const Rows& rows,
                         delta::Operation& operation) const override {
    const table::RowCounts counts = table::Upsert(
        change, {.keys = keys_, .order_by = order_by_, .takes_change_rows = rows.are_changes},
        rows.columns, rows.query);
    operation = {"MERGE",
                 {{"uniqueKey", ToText(keys_)}},
                 {{"numTargetRowsInserted", counts.inserted},
                  {"numTargetRowsUpdated", counts.updated},
                  {"numTargetRowsDeleted", counts.deleted}}};
    return counts;
  }

 private:
  std::vector<project::Option> column_options_;
  std::vector<std::string> keys_;
  std::vector<std::string> order_by_;
};

}  // namespace

std::unique_ptr<Kind> MakeUniqueKey(const project::Clause& clause) {
  clause.Allow({"unique_key", "order_by"});
  return std::make_unique<UniqueKey>(clause);
}

}  // namespace silt::kinds
