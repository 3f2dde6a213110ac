// VIEW, FULL, SEED and APPEND take the query's rows as they come, and differ only in their traits.

#include "kinds/kind.h"

namespace silt::kinds {
namespace {

class Plain final : public Kind {
 public:
  explicit Plain(project::KindTraits traits) : traits_(traits) {}

  project::KindTraits traits() const override { return traits_; }

  table::RowCounts Write(table::Change& change, const Rows& rows, table::KindState& /*state*/,
                         lake::Operation& operation) const override {
    SILT_CHECK(traits_.stores_rows());
    const int64_t count = AppendRows(change, rows).inserted;
    operation = {"WRITE",
                 {{"mode", traits_.replaces_table() ? "Overwrite" : "Append"}},
                 {{"numOutputRows", count}}};
    return {.inserted = count};
  }

 private:
  project::KindTraits traits_;
};

}  // namespace

std::unique_ptr<Kind> MakeAppend(const project::Model& model) {
  const std::vector<std::string> timed = {"unique_key", "time_column", "watermark", "max_ahead",
                                          "idle_timeout"};
  std::vector<std::string> names = timed;
  names.insert(names.end(), {"batch_size", "disable_restatement"});
  model.kind.Allow(names);
  if (std::ranges::any_of(timed,
                          [&](const auto& name) { return model.kind.Find(name) != nullptr; })) {
    return MakeFirstSeen(model);
  }
  // Each run then adds what its inputs hold at that time.
  const bool takes_snapshots = !model.source && !model.uses_interval_macros() && !model.self_line &&
                               !model.batch_macros.contains("is_incremental");
  return std::make_unique<Plain>(WithCommonOptions(
      model.kind, {.keeps_history = takes_snapshots,
                   .runs_on_spark = true,
                   .batch_dependence =
                       takes_snapshots ? "each run added what its inputs held then" : nullptr}));
}

std::unique_ptr<Kind> MakeFull(const project::Model& model) {
  model.kind.Allow({});
  return std::make_unique<Plain>(project::KindTraits{.mode = project::WriteMode::kReplaceTable,
                                                     .runs_on_spark = true,
                                                     .redo = project::Redo::kReplacesRows});
}

std::unique_ptr<Kind> MakeSeed(const project::Model& model) {
  model.kind.Allow({});
  return std::make_unique<Plain>(project::KindTraits{.mode = project::WriteMode::kReplaceTable,
                                                     .reads_exports = true,
                                                     .redo = project::Redo::kReplacesRows});
}

std::unique_ptr<Kind> MakeView(const project::Model& model) {
  model.kind.Allow({});
  return std::make_unique<Plain>(project::KindTraits{.mode = project::WriteMode::kNone});
}

}  // namespace silt::kinds
