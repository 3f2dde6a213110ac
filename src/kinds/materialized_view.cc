// MATERIALIZED_VIEW: the table equals its query, which views/ refreshes from its inputs' changes.

#include "base/strings.h"
#include "engine/sql/function_names.h"
#include "kinds/kind.h"
#include "views/inputs.h"
#include "views/refresh.h"

namespace silt::kinds {
namespace {

class MaterializedView final : public Kind {
 public:
  explicit MaterializedView(const project::Model& model)
      : definition_(model.parts.at("quality rules")) {
    const std::vector<std::string> modes = {"auto", "incremental", "full"};
    mode_ = static_cast<views::Mode>(std::ranges::find(modes, model.kind.Choice("refresh", modes)) -
                                     modes.begin());
    if (model.facts.clock && model.facts.clock->starts_with('@')) {
      obstacle_ = *model.facts.clock + ", in place of which current_date or now() would do";
    }
    for (const project::RowRule& rule : model.row_rules) {
      const auto reads_clock = [](const engine::Token& token) {
        return engine::ReadsClock(Lower(token.text)) || token.text.find("execution_") <= 1;
      };
      if (rule.action != project::RowRule::Action::kCount &&
          std::ranges::any_of(engine::Tokenize(rule.condition), reads_clock)) {
        obstacle_ = "the clock in the constraint " + rule.name;
      }
    }
  }

  project::KindTraits traits() const override {
    return {.mode = project::WriteMode::kMirrorQuery, .redo = project::Redo::kReplacesRows};
  }

  table::RowCounts Write(table::Change& change, const Rows& rows, table::KindState& state,
                         lake::Operation& operation) const override {
    table::RowCounts counts;
    const views::Choice choice = views::Refresh(change, RequestFor(rows), state, counts);
    rows.report({choice.is_incremental, choice.reason});
    operation = {"REFRESH MATERIALIZED VIEW",
                 {{"strategy", choice.is_incremental ? "incremental" : "full"}},
                 {{"numOutputRows", counts.inserted}, {"numDeletedRows", counts.deleted}}};
    return counts;
  }

  std::optional<Strategy> Preview(engine::Session& session, const lake::TablePtr& table,
                                  const Rows& rows, const table::KindState& state) const override {
    const views::Choice choice = views::Preview(session, table, RequestFor(rows), state);
    return Strategy{choice.is_incremental, choice.reason, choice.bytes_to_read};
  }

  std::string PurgeState(table::Change& change, table::KindState& state) const override {
    views::CompactState(change, state);
    return "";
  }

  bool WasEdited(const lake::TablePtr& table, const table::KindState& state) const override {
    return views::WasEdited(table, state);
  }

  std::optional<int64_t> VersionRead(const table::KindState& state,
                                     const std::string& table_id) const override {
    return views::VersionRead(state.marks, table_id);
  }

 private:
  views::Request RequestFor(const Rows& rows) const {
    return {.query = rows.query,
            .columns = rows.columns,
            .mode = rows.is_trial ? views::Mode::kFull : mode_,
            .now_micros = *rows.bindings.now_micros,
            // A plain macro stays a call in the plan.
            .definition = definition_ + rows.macros,
            .obstacle = obstacle_,
            .admit = rows.admit,
            .is_admitted = rows.is_admitted};
  }

  views::Mode mode_;
  std::string definition_;
  std::optional<std::string> obstacle_;
};

}  // namespace

std::unique_ptr<Kind> MakeMaterializedView(const project::Model& model) {
  model.kind.Allow({"refresh"});
  if (model.source) {
    model.source->place().Fail(
        "a MATERIALIZED_VIEW finds its inputs' changes by itself. Remove the source, and select "
        "from the table.");
  }
  if (model.uses_interval_macros()) {
    model.kind.place().Fail(
        "a MATERIALIZED_VIEW has no intervals. Remove the time macros, or use kind "
        "INCREMENTAL_BY_TIME_RANGE.");
  }
  if (model.batch_macros.contains("is_incremental")) {
    model.kind.place().Fail(
        "a MATERIALIZED_VIEW always equals its whole query. Remove @is_incremental, and the filter "
        "that it guards.");
  }
  return std::make_unique<MaterializedView>(model);
}

}  // namespace silt::kinds
