#include "run/branches/branch_run.h"

#include "run/branches/carry_over.h"
#include "run/branches/membership.h"
#include "run/executing/model_run.h"
#include "run/executing/quality.h"
#include "run/executing/undo.h"
#include "run/notes.h"
#include "run/planning/inputs.h"
#include "run/planning/intervals.h"
#include "table/quarantine.h"
#include "table/rebuild.h"

namespace silt::run {
namespace {

void Hold(Branch& branch, const std::string& table_id, int64_t version) {
  int64_t& held = branch.holds.try_emplace(table_id, version).first->second;
  held = std::min(held, version);
}

// The branch needs each table from the oldest version on that one of its members has read.
void FindHolds(Workspace& workspace, Branch& branch) {
  engine::Warehouse& warehouse = workspace.session().warehouse();
  warehouse.Refresh();
  branch.holds.clear();
  for (const BranchMember& member : std::views::values(branch.members)) {
    const Step& step = *workspace.pipeline().Find(member.name);
    if (member.base) {
      Hold(branch, member.base->table_id,
           member.is_cloned ? member.oldest_version
                            : table::OldestToTellChanges(warehouse.TableNamed(member.name),
                                                         member.base->version));
    }
    for (const engine::TableUse& input : step.Inputs()) {
      if (!warehouse.HasView(input.name) && warehouse.HasTable(input.name)) {
        const lake::SnapshotPtr latest = warehouse.Require(input.name);
        Hold(branch, latest->metadata().id, latest->version());
      }
    }
    if (!step.is_view()) {
      const lake::TablePtr table = warehouse.TableNamed(member.name);
      table::Progress progress =
          member.base && !member.is_cloned
              ? table::ReadProgress(table, member.base->version).value_or(table::Progress())
              : workspace.ProgressOf(step);
      progress.ForEachCursor([&](const Json& cursor) {
        Hold(branch, cursor.value("table_id", ""), cursor["version"]);
      });
    }
    // A clone of the quarantine has its files too.
    const engine::TableName side = table::QuarantineName(member.name);
    if (const lake::SnapshotPtr rejects = warehouse.Pinned(warehouse.TableNamed(side))) {
      Hold(branch, rejects->metadata().id,
           member.is_cloned ? rejects->CommitTimes(0).begin()->first : rejects->version());
    }
  }
}

// The name must stand for the warehouse's table.
void RemoveMember(Workspace& workspace, const Branch& branch, const engine::TableName& name) {
  engine::Warehouse& warehouse = workspace.session().warehouse();
  for (const engine::TableName& each : {name, table::QuarantineName(name)}) {
    const lake::TablePtr own = branch.TableFor(warehouse, *warehouse.TableNamed(each));
    warehouse.Forget(*own);
    own->storage().RemoveFolder(own->root());
  }
  Note(workspace, name, "views").Remove();
}

// A clone has its original's own commits, from the oldest on that a member has yet to read. So the
// cursors in the other clones hold for it as they are.
void CloneMember(Workspace& workspace, const Branch& branch, BranchMember& member) {
  const engine::Warehouse& warehouse = workspace.session().warehouse();
  RemoveMember(workspace, branch, member.name);
  if (member.base) {
    member.oldest_version = branch.holds.at(member.base->table_id);
    const lake::TablePtr table = warehouse.TableNamed(member.name);
    table->CopyHistory(member.oldest_version, member.base->version,
                       *branch.TableFor(warehouse, *table));
    const lake::TablePtr side = warehouse.TableNamed(table::QuarantineName(member.name));
    if (const auto version = side->LatestVersion()) {
      side->CopyHistory(*version, *version, *branch.TableFor(warehouse, *side));
    }
  }
  member.is_cloned = true;
}

// The record is saved before each step that it must not be mistaken about after a crash.
void UpdateMembers(Workspace& workspace, const RunRequest& request) {
  Branch& branch = *workspace.branch();
  const BranchMembers before = branch.KnownMembers();
  AssumeMembers(workspace, request);
  FindHolds(workspace, branch);
  const project::Graph graph = workspace.CheckedGraph();
  std::vector<std::string> reached = request.selectors;
  for (std::string& selector : reached) {
    selector += selector.ends_with('+') ? "" : "+";
  }
  for (const size_t index : graph.Select(reached)) {
    const std::string key = engine::StoredName(workspace.pipeline().steps()[index].model.name);
    if (const auto member = branch.members.find(key); member != branch.members.end()) {
      member->second.finished_version.reset();
    }
  }
  branch.Save();
  for (const auto& [key, member] : before) {
    if (!branch.members.contains(key)) {
      RemoveMember(workspace, branch, member.name);
    }
  }
  for (BranchMember& member : std::views::values(branch.members)) {
    if (!member.is_cloned) {
      CloneMember(workspace, branch, member);
    }
  }
  branch.Save();
}

void RecordResults(Workspace& workspace, const RunRequest& request,
                   const std::vector<ModelResult>& results) {
  Branch& branch = *workspace.branch();
  const project::Graph graph = workspace.CheckedGraph();
  const std::vector<Step>& steps = workspace.pipeline().steps();
  for (const size_t index : graph.Select({})) {
    const Step& step = steps[index];
    const auto result = std::ranges::find(results, step.model.DisplayName(), &ModelResult::model);
    if (result == results.end()) {
      continue;
    }
    const bool has_finished_inputs =
        std::ranges::all_of(graph.ParentsOf(index), [&](size_t parent) {
          const BranchMember* input = branch.Find(steps[parent].model.name);
          return input == nullptr || input->finished_version;
        });
    BranchMember& member = branch.members.at(engine::StoredName(step.model.name));
    member.failure = result->error;
    // A run of one range of time leaves other intervals undone.
    if (result->exit_code == ExitCode::kDone && has_finished_inputs &&
        (!request.window || !step.uses_intervals())) {
      const lake::TablePtr table = workspace.session().warehouse().TableNamed(step.model.name);
      member.finished_version = table->LatestVersion().value_or(-1);
    }
  }
  FindHolds(workspace, branch);
  branch.Save();
}

// Audits judge each batch, so a clone that has had none would pass unseen.
void AuditClone(Workspace& workspace, const Step& step, ModelResult& result) {
  const table::Progress progress = workspace.ProgressOf(step);
  project::Bindings bindings = step.model.Bind(workspace.NowMicros());
  const std::vector<TimeRange> done = ScheduleState::FromJson(progress.schedule).done.ranges();
  bindings.interval =
      done.empty() ? TimeRange() : TimeRange{done[0].start_micros, done.back().end_micros};
  workspace.session().warehouse().Refresh();
  RunAudits(workspace.session(), step, nullptr, bindings, result.violations);
}

}  // namespace

void AssumeMembers(Workspace& workspace, const RunRequest& request) {
  Branch& branch = *workspace.branch();
  const BranchMembers known = branch.KnownMembers();
  branch.members.clear();
  branch.members = FindMembership(workspace, branch, known, request).members;
}

std::vector<ModelResult> RunBranch(Workspace& workspace, const RunRequest& request,
                                   RunObserver& observer) {
  workspace.CheckedGraph().Select(request.selectors);
  const auto lock = workspace.branch()->Lock();
  UpdateMembers(workspace, request);
  std::vector<ModelResult> results = Runner(workspace, request, observer).Run();
  RecordResults(workspace, request, results);
  return results;
}

std::optional<std::string> RebuildOwed(Workspace& workspace, const Step& step) {
  const BranchMember& member = *workspace.branch()->Find(step.model.name);
  const project::KindTraits traits = step.kind->traits();
  const bool recomputes = traits.replaces_table() || traits.mirrors_query();
  if (member.mode != BranchMember::Mode::kRebuild || !member.base ||
      (recomputes && !member.is_forced) || workspace.ProgressOf(step).id != member.base_progress) {
    return std::nullopt;
  }
  const lake::TablePtr table = workspace.session().warehouse().TableNamed(step.model.name);
  if (member.is_cloned && table::FindRebuild(workspace.session(), table, table::ListRebuilds(table),
                                             DefinitionWithViews(workspace, step))
                              .staged) {
    return std::nullopt;  // It goes on by itself.
  }
  if (member.is_forced) {
    return "full refresh";
  }
  if (const auto loss = WhatRebuildLoses(workspace, step)) {
    throw Error(
        "an edit affects its rows, so the branch would rebuild it, but {0}. To keep its rows and "
        "apply the edit to new ones, run: silt run --branch {2} {1} --forward-only. To rebuild it "
        "from the input that is left, use --full-refresh there instead.",
        *loss, step.model.DisplayName(), workspace.branch()->name());
  }
  return "it is edited";
}

void RunMember(Workspace& workspace, const Step& step, RunOptions options, ModelResult& result) {
  const BranchMember& member = *workspace.branch()->Find(step.model.name);
  options.rebuild_reason = RebuildOwed(workspace, step);
  const bool is_carried_over = CarryOver(workspace, step);
  RunStoredModel(workspace, step, options, result);
  if (result.has_committed() || !result.version) {
    return;
  }
  if (is_carried_over) {
    result.reason = "no column that it reads has changed";
  }
  if (member.mode != BranchMember::Mode::kRebuild) {
    AuditClone(workspace, step, result);
  }
}

}  // namespace silt::run
