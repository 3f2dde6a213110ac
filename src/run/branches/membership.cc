#include "run/branches/membership.h"

#include "base/hash.h"
#include "base/ids.h"
#include "base/strings.h"
#include "run/executing/undo.h"
#include "run/notes.h"
#include "run/planning/inputs.h"
#include "run/planning/intervals.h"
#include "run/planning/logic.h"
#include "run/planning/through_views.h"
#include "storage/path.h"

namespace silt::run {
namespace {

using MemberMode = BranchMember::Mode;

class MembershipSurvey {
 public:
  MembershipSurvey(Workspace& workspace, const Branch& branch, const BranchMembers& known,
                   const RunRequest& request)
      : workspace_(workspace),
        pipeline_(workspace.pipeline()),
        branch_(branch),
        known_(known),
        request_(request),
        graph_(workspace.CheckedGraph()),
        order_(graph_.Select({})),
        selected_(graph_.Select(request.selectors)),
        stored_(order_.size()) {
    // Readers first, so that none has read further than the version of its input that is cloned.
    for (const size_t index : std::views::reverse(order_)) {
      const Step& step = pipeline_.steps()[index];
      Stored& stored = stored_[index];
      stored.table = workspace.session().warehouse().TableNamed(step.model.name);
      stored.version = step.is_view() ? std::nullopt : stored.table->LatestVersion();
    }
  }

  Membership Run() {
    do {
      result_.members.clear();
      std::ranges::for_each(order_, std::bind_front(&MembershipSurvey::Consider, this));
    } while (RenewOutrunInputs());
    for (const std::string& key : std::views::keys(known_)) {
      if (!result_.members.contains(key)) {
        result_.differences[key] = "its definition is no longer the one that the branch has built";
      }
    }
    return std::move(result_);
  }

 private:
  // A model's table in the warehouse.
  struct Stored {
    lake::TablePtr table;
    std::optional<int64_t> version;
    std::optional<table::Progress> progress;
  };

  const table::Progress& ProgressOf(size_t index) {
    Stored& stored = stored_[index];
    if (!stored.progress) {
      stored.progress =
          (stored.version ? table::ReadProgress(stored.table, *stored.version) : std::nullopt)
              .value_or(table::Progress());
    }
    return *stored.progress;
  }

  std::string KeyOf(size_t index) const {
    return engine::StoredName(pipeline_.steps()[index].model.name);
  }

  bool IsEditedView(const Step& step) const {
    const Json note = Note::InWarehouse(workspace_, step.model.name, "views").Read();
    return Member<std::string>(note, "digest") != step.model.digest;
  }

  // A seed, or a single file that a query names, is edited along with the models.
  bool HasEditedFile(const Step& step, const table::Progress& progress) const {
    bool reads_one = !step.model.source || step.model.kind.name() == "SEED";
    bool reads_any = step.model.source.has_value();
    ThroughViews(pipeline_, step, [&](const Step& each) {
      for (const std::string& path : each.model.facts.files) {
        reads_any = true;
        reads_one = reads_one && !storage::IsUrl(path) && path.find('*') == std::string::npos;
      }
      return "";
    });
    return reads_any && reads_one && progress.inputs.is_object() &&
           Inputs(workspace_, step).HaveFilesChanged(progress.inputs);
  }

  static bool StartsEarlier(const Step& step, const table::Progress& progress) {
    const auto start = step.uses_intervals() ? step.model.schedule.start_micros : std::nullopt;
    return start && start < ScheduleState::FromJson(progress.schedule).first_micros;
  }

  Edit EditOf(size_t index) {
    const Step& step = pipeline_.steps()[index];
    if (step.is_view()) {
      return IsEditedView(step) ? Edit::kLogic : Edit::kNone;
    }
    const table::Progress& progress = ProgressOf(index);
    if (progress.id == 0) {
      return stored_[index].version ? Edit::kSettings : Edit::kLogic;
    }
    bool has_other_logic = HasOtherLogic(pipeline_, step, progress);
    // Such a record does not tell what the views were.
    if (progress.logic.is_null()) {
      ThroughViews(pipeline_, step, [&](const Step& each) {
        has_other_logic = has_other_logic || (each.is_view() && IsEditedView(each));
        return "";
      });
    }
    if (has_other_logic) {
      return Edit::kLogic;
    }
    if (progress.parts.is_null() || progress.parts == Json(step.model.parts)) {
      return HasEditedFile(step, progress) || StartsEarlier(step, progress) ? Edit::kSettings
                                                                            : Edit::kNone;
    }
    const std::vector<std::string>& partitions = step.model.partitioned_by;
    const lake::SnapshotPtr table = stored_[index].table->At(*stored_[index].version);
    return partitions.empty() || std::ranges::equal(partitions, table->metadata().partition_columns,
                                                    EqualsIgnoreCase)
               ? Edit::kSettings
               : Edit::kLogic;
  }

  // What the member should be, but for its clone. Nothing if the model is none.
  std::optional<BranchMember> Wanted(size_t index, const BranchMember* known, bool is_refreshed) {
    const Step& step = pipeline_.steps()[index];
    BranchMember member{.name = step.model.name, .edit = EditOf(index)};
    member.definition =
        HashBytes(DefinitionWithViews(workspace_, step) +
                  step.model.header.NormalForm({"owner", "tags", "freshness", "cron", "engine"}))
            .Hex();
    for (const size_t parent : graph_.ParentsOf(index)) {
      const auto found = result_.members.find(KeyOf(parent));
      member.parents += found != result_.members.end() ? found->second.id : "";
    }
    // It stays edited though the warehouse has run the edit meanwhile, on later rows only.
    const bool is_as_known = known != nullptr && known->definition == member.definition;
    member.edit = is_as_known ? std::max(member.edit, known->edit) : member.edit;
    const bool is_affected = member.edit != Edit::kNone || !member.parents.empty();
    member.is_forced = (is_refreshed && (is_affected || !request_.selectors.empty())) ||
                       (known != nullptr && known->is_forced);
    if (!is_affected && !member.is_forced) {
      return std::nullopt;
    }
    member.parents = HashBytes(member.parents).Hex();
    const project::KindTraits traits = step.kind->traits();
    const bool may_go_on =
        stored_[index].version && !traits.replaces_table() && !traits.mirrors_query();
    const bool goes_on = (request_.is_forward_only && IsSelected(index)) ||
                         (is_as_known && known->mode == MemberMode::kForwardOnly);
    if (member.edit == Edit::kLogic || member.is_forced) {
      member.mode = may_go_on && goes_on && !member.is_forced ? MemberMode::kForwardOnly
                                                              : MemberMode::kRebuild;
    }
    return member;
  }

  bool IsSelected(size_t index) const { return std::ranges::count(selected_, index) > 0; }

  void Consider(size_t index) {
    const std::string key = KeyOf(index);
    const BranchMember* known = known_.contains(key) ? &known_.at(key) : nullptr;
    const bool is_refreshed =
        request_.full_refresh && IsSelected(index) && !pipeline_.steps()[index].is_view();
    std::optional<BranchMember> member = Wanted(index, known, is_refreshed);
    if (!member) {
      return;
    }
    if (!result_.differences.contains(key)) {
      if (const auto difference =
              is_refreshed ? "it is refreshed" : Difference(index, *member, known)) {
        result_.differences[key] = *difference;
      }
    }
    const Stored& stored = stored_[index];
    if (!result_.differences.contains(key)) {
      member = *known;
    } else {
      member->id = NewId();
      if (stored.version) {
        member->base = lake::Cursor::At(*stored.table->At(*stored.version));
        member->base_progress = ProgressOf(index).id;
        member->base_parts = ProgressOf(index).parts;
      }
    }
    member->compared_version = stored.version;
    result_.members[key] = *std::move(member);
  }

  // Why the branch cannot go on with the member that it has.
  std::optional<std::string> Difference(size_t index, const BranchMember& wanted,
                                        const BranchMember* known) {
    if (known == nullptr) {
      return "the branch has not built it, though it or a model above it differs from the "
             "warehouse's";
    }
    if (!known->is_cloned) {
      return "it has not been run to its end";
    }
    if (known->definition != wanted.definition) {
      return "its definition is no longer the one that the branch has built";
    }
    if (known->mode != wanted.mode) {
      return "the warehouse has built it from another definition meanwhile";
    }
    if (known->parents != wanted.parents) {
      return "a model that it reads must be built again";
    }
    return pipeline_.steps()[index].is_view() ? std::nullopt : Divergence(index, *known);
  }

  // What has happened to the warehouse's table since it was cloned, beyond ordinary batches.
  std::optional<std::string> Divergence(size_t index, const BranchMember& member) {
    const Step& step = pipeline_.steps()[index];
    const Stored& stored = stored_[index];
    const table::Progress& progress = ProgressOf(index);
    if (progress.id != 0 && progress.parts != member.base_parts &&
        progress.parts != Json(step.model.parts)) {
      return "the warehouse has built it from another definition meanwhile";
    }
    const lake::TablePtr own = branch_.TableFor(workspace_.session().warehouse(), *stored.table);
    if (const auto& base = member.base) {
      if (!stored.version || stored.table->CommitDigest(base->version) != base->commit_digest ||
          own->CommitDigest(base->version) != base->commit_digest) {
        return "the table that it was cloned from, or the clone, is gone";
      }
      if (auto interference = Interference(index, member, base->version)) {
        return interference;
      }
    }
    if (member.is_forced ||
        own->LatestVersion().value_or(-1) == (member.base ? member.base->version : -1)) {
      return std::nullopt;
    }
    const auto loss = WhatGoingBackLoses(workspace_, step, member.base_progress);
    return loss ? std::optional("the warehouse has loaded more into it meanwhile, and " + *loss)
                : std::nullopt;
  }

  // A rebuild gives up what was done to the old rows, as --full-refresh does.
  std::optional<std::string> Interference(size_t index, const BranchMember& member, int64_t base) {
    const Stored& stored = stored_[index];
    const bool keeps_rows = member.mode != MemberMode::kRebuild;
    for (int64_t version = base + 1; version <= stored.version; ++version) {
      const lake::Commit commit = stored.table->ReadCommit(version);
      if (!table::HasProgress(commit) &&
          (commit.metadata || (keeps_rows && commit.ChangesData()))) {
        return fmt::format(
            "a statement or another program has changed the warehouse's table in version {}",
            version);
      }
    }
    if (keeps_rows && member.base_progress != 0 && member.base_progress != ProgressOf(index).id) {
      const table::Progress then = table::ReadProgress(stored.table, base).value();
      if (then.build_id != ProgressOf(index).build_id ||
          then.restatements != ProgressOf(index).restatements) {
        return "the warehouse's table has been rebuilt or backfilled meanwhile";
      }
    }
    return std::nullopt;
  }

  // A new clone may have read versions of its input that an older clone of that does not have.
  // Returns whether that has made any member start over.
  bool RenewOutrunInputs() {
    const size_t known_count = result_.differences.size();
    for (const size_t index : order_) {
      const auto member = result_.members.find(KeyOf(index));
      if (member != result_.members.end() && !member->second.is_cloned &&
          member->second.mode != MemberMode::kRebuild && member->second.base) {
        std::set<size_t> seen;
        RenewOutrunInputsOf(index, seen);
      }
    }
    return result_.differences.size() > known_count;
  }

  void RenewOutrunInputsOf(size_t index, std::set<size_t>& seen) {
    for (const size_t parent : graph_.ParentsOf(index)) {
      const auto input = result_.members.find(KeyOf(parent));
      if (input == result_.members.end() || !seen.insert(parent).second) {
        continue;
      }
      const auto& base = input->second.base;
      if (pipeline_.steps()[parent].is_view()) {
        RenewOutrunInputsOf(parent, seen);
      } else if (stored_[parent].version.value_or(-1) != (base ? base->version : -1)) {
        result_.differences.try_emplace(input->first, "a model that reads it must be cloned again");
      }
    }
  }

  Workspace& workspace_;
  const Pipeline& pipeline_;
  const Branch& branch_;
  const BranchMembers& known_;
  const RunRequest& request_;
  project::Graph graph_;
  std::vector<size_t> order_;
  std::vector<size_t> selected_;
  std::vector<Stored> stored_;  // By the step's index.
  Membership result_;
};

}  // namespace

Membership FindMembership(Workspace& workspace, const Branch& branch, const BranchMembers& known,
                          const RunRequest& request) {
  return MembershipSurvey(workspace, branch, known, request).Run();
}

std::optional<std::string> WhatGoingBackLoses(Workspace& workspace, const Step& step,
                                              int64_t progress_id) {
  // Tables keep their history for as long as a branch needs it.
  if ((step.source && !step.source->inputs().empty()) ||
      workspace.ProgressOf(step).id == progress_id) {
    return std::nullopt;
  }
  // A file that is still there may be about to go.
  if (step.source_traits().removes_input) {
    return "clean_source takes the files away that it has loaded";
  }
  return WhatRebuildLoses(workspace, step);
}

}  // namespace silt::run
