#include "run/planning/plan.h"

#include <array>

#include "base/strings.h"
#include "run/branches/branch_run.h"
#include "run/executing/batch_writer.h"
#include "run/executing/undo.h"
#include "run/executing/view_run.h"
#include "run/planning/agenda.h"
#include "run/planning/logic.h"
#include "table/evolution.h"

namespace silt::run {
namespace {

using PlanAction = ModelPlan::Action;

// What the models before one will have done.
struct Ahead {
  std::optional<std::string> changed;
  std::optional<std::string> rebuilt;
  bool redefined = false;
  TimeRanges backfilled;
};

class Planner {
 public:
  Planner(Workspace& workspace, const Step& step, RunOptions options, Ahead& ahead)
      : workspace_(workspace), step_(step), options_(std::move(options)), ahead_(ahead) {}

  ModelPlan Run() {
    plan_.model = step_.model.DisplayName();
    try {
      step_.is_view() ? PlanView() : PlanStored();
    } catch (const engine::MissingTableError& error) {
      plan_.action = ahead_.changed ? PlanAction::kBuild : PlanAction::kFail;
      plan_.reason = ahead_.changed ? "first build, after " + *ahead_.changed : error.what();
    } catch (const UsageError&) {
      throw;
    } catch (const Error& error) {
      plan_.action = PlanAction::kFail;
      plan_.reason = error.what();
    }
    return plan_;
  }

 private:
  void PlanView() {
    const auto change = ViewChange(workspace_, step_);
    plan_.action = change ? PlanAction::kCheck : PlanAction::kNone;
    plan_.reason = change.value_or("a view stores nothing");
  }

  void PlanStored() {
    if (workspace_.branch() != nullptr) {
      options_.rebuild_reason = RebuildOwed(workspace_, step_);
    }
    const project::KindTraits traits = step_.kind->traits();
    const bool reads_whole = !step_.source || traits.replaces_table();
    const bool redoes_all = ahead_.rebuilt || (ahead_.redefined && step_.uses_intervals());
    const TimeRanges redone = redoes_all ? TimeRanges(kAllTime) : ahead_.backfilled;
    options_.assumed_backfill = options_.assumed_backfill.Union(redone);
    const bool is_streamed =
        !reads_whole && !step_.source->inputs().empty() && !step_.source->gives_change_rows();
    try {
      if (is_streamed && !redone.empty()) {
        throw sources::RebuildNeeded("{} will be {}", *ahead_.changed,
                                     ahead_.rebuilt ? "rebuilt" : "backfilled");
      }
      Consult();
    } catch (const sources::RebuildNeeded& cause) {
      Agenda::Rebuild(step_, cause.what(), options_);
      Consult();
    }
    const bool follows = reads_whole ? !step_.uses_intervals() : !step_.source->inputs().empty();
    if (plan_.action == PlanAction::kNone && ahead_.changed && follows && !waits_for_tick_) {
      plan_.action = traits.replaces_table() ? PlanAction::kRebuild : PlanAction::kUpdate;
      plan_.reason = "if " + *ahead_.changed + " changes";
    }
    if (ahead_.changed) {
      plan_.bytes_to_read.reset();
    }
    if (plan_.action != PlanAction::kNone) {
      ahead_.changed = plan_.model;
    }
    if (options_.rebuild_reason) {
      if (const auto loss = WhatRebuildLoses(workspace_, step_)) {
        plan_.reason += "; " + *loss;
      }
    }
  }

  void Consult() {
    Agenda agenda(workspace_, step_, options_);
    const bool is_staged = agenda.table != agenda.published;
    if (is_staged || agenda.options().rebuild_reason) {
      ahead_.rebuilt = plan_.model;
    }
    plan_.edits = agenda.EditedParts();
    plan_.mixed_since_version =
        agenda.version && !is_staged
            ? MixedSince(workspace_.pipeline(), step_, agenda.progress, *agenda.version)
            : std::nullopt;
    waits_for_tick_ = step_.model.schedule.cron && !agenda.is_tick_due &&
                      workspace_.branch() == nullptr && options_.role == RunOptions::Role::kRun &&
                      !options_.window;
    sources::Pending pending;
    if (!agenda.is_idle && agenda.intervals) {
      pending = {true, "", Inputs(workspace_, step_).Bytes()};
      plan_.batches = std::max<int64_t>(agenda.intervals->CountBatches(), 1);
      if (agenda.intervals->state().is_restating) {
        ahead_.backfilled = ahead_.backfilled.Union(agenda.intervals->todo());
      }
    } else if (!agenda.is_idle) {
      pending = agenda.OpenFeed(std::nullopt)->Preview();
      pending.bytes += agenda.inputs ? agenda.inputs->Bytes() : 0;
      if (agenda.is_redefined) {
        ahead_.redefined = true;
      }
      if (options_.role == RunOptions::Role::kBackfill) {
        ahead_.backfilled.Add(options_.window->In(step_.model.schedule.zone));
      }
    }
    std::optional<kinds::Strategy> strategy;
    if (step_.kind->traits().mirrors_query() && !agenda.is_idle &&
        (agenda.version || !ahead_.changed)) {
      strategy = PreviewRefresh(agenda);
      pending = {true, (strategy->is_incremental ? "incremental, " : "") + strategy->reason,
                 strategy->bytes_to_read.value_or(pending.bytes)};
    }
    agenda.reasons.push_back(pending.summary);
    std::erase(agenda.reasons, "");
    plan_.reason = Redact(Join(agenda.reasons, ": "));
    if (pending.has_work || is_staged ||
        (agenda.replaces_rows && !agenda.is_idle && agenda.version)) {
      plan_.action = agenda.replaces_rows || is_staged || (strategy && !strategy->is_incremental)
                         ? PlanAction::kRebuild
                         : PlanAction::kUpdate;
      plan_.action = agenda.version ? plan_.action : PlanAction::kBuild;
      plan_.bytes_to_read = pending.bytes;
    }
    if (!plan_.edits.empty() && agenda.version) {
      CompareColumns(agenda);
    }
  }

  std::optional<kinds::Strategy> PreviewRefresh(const Agenda& agenda) const {
    BatchWriter writer(workspace_, step_, agenda.table, agenda.replaces_rows, true);
    const kinds::Rows rows = writer.Bind(step_.model.Bind(workspace_.NowMicros()));
    writer.Prepare(rows);
    if (writer.replaces_rows() && !agenda.replaces_rows) {
      return kinds::Strategy{.reason = kOtherColumns};
    }
    return step_.kind->Preview(workspace_.session(), agenda.table, rows, agenda.progress.kind);
  }

  void CompareColumns(const Agenda& agenda) {
    engine::Session& session = workspace_.session();
    project::Bindings bindings = step_.model.Bind(workspace_.NowMicros());
    bindings.interval = TimeRange{0, kMicrosPerDay};
    bindings.is_incremental = !agenda.replaces_rows;
    try {
      const std::optional<engine::Relation> source = step_.Sample(session, agenda.progress);
      if (!source) {
        return;
      }
      const BatchWriter writer(workspace_, step_, agenda.table, agenda.replaces_rows, true);
      plan_.column_changes =
          table::SchemaDifferences(session.warehouse().Pinned(agenda.table)->schema(),
                                   writer.TableColumns(writer.Bind(bindings, *source)));
    } catch (const Error&) {
      // What it reads may yet change, or bring new columns.
      if (!ahead_.changed && !step_.source) {
        throw;
      }
    }
    if (!plan_.column_changes.empty() && !agenda.replaces_rows &&
        step_.model.on_schema_change == project::SchemaChange::kFail) {
      throw Error("its next batch fails, because on_schema_change is fail");
    }
  }

  Workspace& workspace_;
  const Step& step_;
  RunOptions options_;
  Ahead& ahead_;
  ModelPlan plan_;
  bool waits_for_tick_ = false;
};

}  // namespace

const char* ModelPlan::action_name() const {
  constexpr std::array kNames = {"none", "build", "rebuild", "update", "check", "fail"};
  return kNames.at(static_cast<size_t>(action));
}

Json ModelPlan::ToJson() const {
  const bool is_full = action == Action::kBuild || action == Action::kRebuild;
  return {{"model", model},
          {"action", action_name()},
          {"strategy",
           is_full || action == Action::kUpdate ? Json(is_full ? "full" : "incremental") : Json()},
          {"reason", reason},
          {"definition_changes", edits},
          {"column_changes", column_changes},
          {"mixed_since_version", OrNull(mixed_since_version)},
          {"batches", batches ? Json(*batches) : Json()},
          {"bytes_to_read", bytes_to_read ? Json(*bytes_to_read) : Json()}};
}

std::vector<ModelPlan> PlanModels(Workspace& workspace, const RunRequest& request) {
  const Pipeline& pipeline = workspace.pipeline();
  const project::Graph graph = workspace.CheckedGraph();
  std::vector<Ahead> after(pipeline.steps().size());
  std::vector<ModelPlan> plans;
  if (workspace.branch() != nullptr) {
    AssumeMembers(workspace, request);
  }
  for (const auto& [index, options] : Select(workspace, graph, request)) {
    Ahead& ahead = after[index];
    for (const size_t parent : graph.ParentsOf(index)) {
      ahead.changed = ahead.changed ? ahead.changed : after[parent].changed;
      ahead.rebuilt = ahead.rebuilt ? ahead.rebuilt : after[parent].rebuilt;
      ahead.redefined |= after[parent].redefined;
      ahead.backfilled = ahead.backfilled.Union(after[parent].backfilled);
    }
    plans.push_back(Planner(workspace, pipeline.steps()[index], options, ahead).Run());
  }
  return plans;
}

}  // namespace silt::run
