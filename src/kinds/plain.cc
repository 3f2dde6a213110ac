// VIEW, FULL and APPEND, which take the query's rows as they come and differ only in their traits.

#include "kinds/kind.h"
#include "table/constraints.h"

namespace silt::kinds {
namespace {

class Plain final : public Kind {
 public:
  Plain(const project::Clause& clause, Traits traits) : traits_(traits) { clause.Allow({}); }

  Traits traits() const override { return traits_; }

  table::RowCounts Write(table::Change& change, const Rows& rows,
                         delta::Operation& operation) const override {
    SILT_CHECK(traits_.stores_rows);
    const int64_t count =
        change.Append({.inserted = {table::RowsByName(change.engine(), change.schema(),
                                                      rows.columns, rows.query)}});
    operation = {"WRITE",
                 {{"mode", traits_.replaces_table ? "Overwrite" : "Append"}},
                 {{"numOutputRows", count}}};
    return {.inserted = count};
  }

 private:
  Traits traits_;
};

}  // namespace

std::unique_ptr<Kind> MakeAppend(const project::Clause& clause) {
  return std::make_unique<Plain>(clause, Traits());
}

std::unique_ptr<Kind> MakeFull(const project::Clause& clause) {
  return std::make_unique<Plain>(clause, Traits{.replaces_table = true});
}

std::unique_ptr<Kind> MakeView(const project::Clause& clause) {
  return std::make_unique<Plain>(clause, Traits{.stores_rows = false});
}

}  // namespace silt::kinds
