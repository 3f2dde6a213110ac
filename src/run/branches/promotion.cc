#include "run/branches/promotion.h"

#include <thread>

#include "base/log.h"
#include "base/parallel.h"
#include "base/strings.h"
#include "run/branches/carry_over.h"
#include "run/branches/membership.h"
#include "run/notes.h"
#include "run/planning/intervals.h"
#include "run/planning/logic.h"
#include "storage/path.h"
#include "table/quarantine.h"

namespace silt::run {
namespace {

// A table of the warehouse, and the version of some table that it is to equal.
struct Replacement {
  engine::TableName name;
  lake::TablePtr table;
  lake::SnapshotPtr successor;              // Null if the table is to have no rows.
  std::optional<table::Progress> progress;  // Nothing for a quarantine.
  bool starts_logic = false;
  int64_t checked_progress = 0;
};

int64_t LatestProgressId(const lake::TablePtr& table) {
  const lake::SnapshotPtr latest = table->Latest();
  return latest ? table::ProgressId(*latest) : 0;
}

std::vector<std::string> ModelsOf(const std::vector<Replacement>& replacements) {
  std::vector<std::string> names;
  for (const Replacement& replacement : replacements) {
    if (replacement.progress) {
      names.push_back(engine::DisplayName(replacement.name));
    }
  }
  return names;
}

// A run holds a model for one turn, so it is worth waiting a little.
std::vector<std::unique_ptr<storage::Lock>> LockModels(Workspace& workspace,
                                                       const std::vector<std::string>& models) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(10);
  std::vector<std::unique_ptr<storage::Lock>> locks;
  while (locks.size() < models.size()) {
    const std::string& model = models[locks.size()];
    try {
      locks.push_back(LockModel(workspace, Split(model, '.')));
    } catch (const BusyError& error) {
      if (std::chrono::steady_clock::now() > deadline) {
        throw BusyError("{}: {}", model, error.what());
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
    }
  }
  return locks;
}

bool HasReadAllOf(const Json& cursor, const lake::Snapshot& input) {
  for (int64_t version = cursor["version"].get<int64_t>() + 1; version <= input.version();
       ++version) {
    if (const lake::Commit commit = input.table()->ReadCommit(version);
        commit.ChangesData() || commit.metadata) {
      return false;
    }
  }
  return cursor["version"] <= input.version();
}

// A cursor that has read all of an input's successor moves to that input's new commit. Any other
// stays, and its model takes the commit for a change or, if it can only follow appends, for a
// rebuild.
Json RecordWithMovedCursors(table::Progress progress,
                            const std::vector<Replacement>& replacements) {
  progress.ForEachCursor([&](Json& cursor) {
    for (size_t place = 0; place < replacements.size(); ++place) {
      const Replacement& input = replacements[place];
      if (!input.progress || !IsCursorInto(cursor, *input.successor->table())) {
        continue;
      }
      if (HasReadAllOf(cursor, *input.successor)) {
        cursor[kPromotedInputKey] = place;
      } else if (cursor.contains("build_id")) {
        cursor["build_id"] = "superseded";
      }
    }
  });
  return progress.ToJson();
}

void DropPromotedBranch(Workspace& workspace, const Promotion& promotion) {
  try {
    Branch branch(workspace.session().storage(), workspace.config(), promotion.branch);
    if (branch.exists() && branch.id() == promotion.branch_id) {
      branch.Remove();
    }
  } catch (const Error& error) {
    Warn(fmt::format("the branch {} is promoted, but could not be removed: {}", promotion.branch,
                     error.what()));
  }
}

// Stages the replacements, commits them, and gives the version that each model's table has got.
std::vector<PromotedModel> Replace(Workspace& workspace, Promotion promotion,
                                   const std::vector<Replacement>& replacements,
                                   const char* outcome) {
  const PromotionLog& log = workspace.promotions();
  const std::vector<int64_t> earlier = log.List();
  promotion.id = std::max(NowMicros(), earlier.empty() ? 0 : earlier.back() + 1);
  for (const Replacement& each : replacements) {
    if (each.progress) {
      table::CheckSeals(each.table, *each.progress);
    }
    promotion.tables.push_back(
        {storage::Relative(workspace.config().warehouse, each.table->root()),
         each.progress ? RecordWithMovedCursors(*each.progress, replacements) : Json(),
         each.starts_logic, each.checked_progress});
  }
  log.Record(promotion);
  for (size_t place = 0; place < replacements.size(); ++place) {
    if (const lake::SnapshotPtr& successor = replacements[place].successor) {
      successor->table()->CopyHistory(
          successor->version(), successor->version(),
          *log.StagedLog(*replacements[place].table, promotion.id, place));
    }
  }
  log.Begin(workspace.session(), promotion);
  bool has_gone_ahead = false;
  try {
    has_gone_ahead = log.Finish(workspace.session(), promotion,
                                [&] { DropPromotedBranch(workspace, promotion); });
  } catch (const Error& error) {
    throw Error("{}\nThe promotion has begun, and the next command of silt finishes it.",
                error.what());
  }
  if (!has_gone_ahead) {
    throw BusyError(
        "a run has written to the tables meanwhile, so nothing was changed. Try again.");
  }
  std::vector<PromotedModel> models;
  for (const Replacement& each : replacements) {
    if (each.progress) {
      models.push_back({engine::DisplayName(each.name), outcome,
                        PromotedVersion(each.table->Latest(), promotion.id)->version()});
    }
  }
  return models;
}

class Promoter {
 public:
  Promoter(Workspace& workspace, const std::string& name)
      : workspace_(workspace),
        warehouse_(workspace.session().warehouse()),
        branch_(workspace.session().storage(), workspace.config(), name) {}

  std::vector<PromotedModel> Run(const Confirmation& confirm) {
    branch_.Require();
    const auto branch_lock = branch_.Lock();
    branch_.Require();
    CheckIsCurrent();
    std::vector<Replacement> replacements = FindReplacements();
    confirm(ModelsOf(replacements));
    std::ranges::for_each(replacements, std::bind_front(&Promoter::AdoptFiles, this));
    const auto model_locks = LockModels(workspace_, ModelsOf(replacements));
    for (Replacement& replacement : replacements) {
      replacement.checked_progress = LatestProgressId(replacement.table);
    }
    CheckIsCurrent();
    std::vector<PromotedModel> models =
        Replace(workspace_, {.branch = branch_.name(), .branch_id = branch_.id()}, replacements,
                "promoted");
    for (const auto& [key, member] : branch_.members) {
      const std::string name = engine::DisplayName(member.name);
      if (std::ranges::count(models, name, &PromotedModel::model) == 0) {
        models.push_back({name, "has no new rows in the branch"});
      }
    }
    return models;
  }

 private:
  lake::TablePtr OwnTable(const engine::TableName& name) const {
    return branch_.TableFor(warehouse_, *warehouse_.TableNamed(name));
  }

  void CheckIsCurrent() const {
    warehouse_.Refresh();
    std::map<std::string, std::string> faults =
        FindMembership(workspace_, branch_, branch_.KnownMembers(), {}).differences;
    for (const auto& [key, member] : branch_.members) {
      if (!member.failure.empty()) {
        faults.try_emplace(key, "it failed: " + ReplaceAll(member.failure, "\n", "\n    "));
      } else if (!member.finished_version) {
        faults.try_emplace(key, "it has not been run to its end");
      } else if (OwnTable(member.name)->LatestVersion().value_or(-1) != *member.finished_version) {
        faults.try_emplace(key, "its table was changed after its last run");
      }
    }
    if (faults.empty()) {
      return;
    }
    std::string lines;
    for (const auto& [model, fault] : faults) {
      lines += fmt::format("  {}: {}\n", model, fault);
    }
    throw Error(
        "the branch {0} cannot be promoted as it is:\n{1}Fix any failures, and bring it up to date "
        "with: silt run "
        "--branch {0}",
        branch_.name(), lines);
  }

  // A member that has committed nothing leaves the warehouse's table alone.
  std::vector<Replacement> FindReplacements() const {
    std::vector<Replacement> replacements;
    for (const size_t index : workspace_.CheckedGraph().Select({})) {
      const Step& step = workspace_.pipeline().steps()[index];
      const BranchMember* member = branch_.Find(step.model.name);
      const int64_t base_version = member != nullptr && member->base ? member->base->version : -1;
      if (member == nullptr || member->finished_version == base_version) {
        continue;
      }
      const lake::SnapshotPtr own = OwnTable(member->name)->Latest();
      if (table::ProgressId(*own) == member->base_progress) {
        continue;
      }
      table::Progress progress = table::ReadProgress(own->table(), own->version()).value();
      OweStatements(progress, table::BatchOf(member->base_progress));
      const bool starts_logic = Logic::FromJson(progress.logic).since_version > base_version;
      replacements.push_back({member->name, warehouse_.TableNamed(member->name), own,
                              std::move(progress), starts_logic});
      const engine::TableName side = table::QuarantineName(member->name);
      const lake::SnapshotPtr rejects = OwnTable(side)->Latest();
      if (rejects || warehouse_.HasTable(side)) {
        replacements.push_back({side, warehouse_.TableNamed(side), rejects});
      }
    }
    return replacements;
  }

  // The statements after the query have not run for the intervals that the branch has written.
  static void OweStatements(table::Progress& progress, int64_t base_batch) {
    if (ScheduleState state = ScheduleState::FromJson(progress.schedule); !state.last.empty()) {
      state.last = state.last.Union(WrittenSince(progress, base_batch).Intersection(state.done));
      progress.schedule = state.ToJson();
    }
  }

  // Those that the clone has from its original are in their places already.
  void AdoptFiles(const Replacement& replacement) const {
    if (!replacement.successor) {
      return;
    }
    const lake::TablePtr& own = replacement.successor->table();
    std::set<std::string> needed;
    for (const schema::DataFile& file : replacement.successor->files()) {
      needed.insert({own->Locate(file), own->LocateDeletedRows(file).value_or("")});
    }
    for (const std::string& name : replacement.progress.value_or(table::Progress()).AllFiles()) {
      needed.insert(table::StateFilePath(own, name));
    }
    std::vector<std::string> paths;
    const auto visit = [&](std::string_view path, const storage::FileInfo& /*info*/) {
      if (needed.contains(storage::JoinPath(own->root(), path))) {
        paths.emplace_back(path);
      }
    };
    own->storage().Walk(
        own->root(), {.wants = [](std::string_view /*path*/, bool /*is_folder*/) { return true; },
                      .visit = visit});
    ForEachAtOnce(paths.size(), [&](size_t i) {
      own->storage().Duplicate(storage::JoinPath(own->root(), paths[i]),
                               storage::JoinPath(replacement.table->root(), paths[i]));
    });
  }

  Workspace& workspace_;
  engine::Warehouse& warehouse_;
  Branch branch_;
};

// The newest of that branch, or of its undoing, that has taken effect.
Promotion LastPromotionOf(Workspace& workspace, const std::string& branch) {
  const std::vector<int64_t> ids = workspace.promotions().List();
  for (const int64_t id : std::views::reverse(ids)) {
    const auto promotion = workspace.promotions().Read(id);
    if (!promotion || promotion->branch != branch || promotion->tables.empty() ||
        !workspace.promotions().HasGoneAhead(id)) {
      continue;
    }
    const lake::SnapshotPtr first =
        workspace.session()
            .warehouse()
            .TableAt(storage::JoinPath(workspace.config().warehouse, promotion->tables[0].folder))
            ->Latest();
    if (first && first->TransactionVersion(kPromotionAppId) >= id) {
      return *promotion;
    }
  }
  throw UsageError("the warehouse knows of no promotion of a branch {} that has changed a table",
                   branch);
}

// Each table that the promotion has changed goes back to the version before that.
std::vector<Replacement> ReplacementsThatUndo(Workspace& workspace, const Promotion& promotion,
                                              std::vector<PromotedModel>& created) {
  std::vector<Replacement> replacements;
  created.clear();
  for (const Promotion::Table& entry : promotion.tables) {
    const engine::TableName name = Split(entry.folder, '/');
    const lake::SnapshotPtr latest = workspace.session().warehouse().Require(name);
    if (latest->TransactionVersion(kPromotionAppId) != promotion.id) {
      throw Error("{} has had another promotion since. Use silt rewind for single models.",
                  engine::DisplayName(name));
    }
    const lake::TablePtr& table = latest->table();
    lake::SnapshotPtr promoted;
    lake::SnapshotPtr before;
    try {
      promoted = PromotedVersion(latest, promotion.id);
      before = promoted->version() > 0 ? table->At(promoted->version() - 1) : nullptr;
    } catch (const lake::HistoryGoneError&) {
      throw Error(
          "the promotion cannot be undone, since the earlier version of {0} has expired or been "
          "purged. Revert the edit, and rebuild with: silt run {0}+ --full-refresh",
          engine::DisplayName(name));
    }
    if (entry.progress.is_null()) {
      // A quarantine comes right after its model, and goes back only if that does.
      if (!replacements.empty() && table::QuarantineName(replacements.back().name) == name) {
        replacements.push_back({name, table, before});
      }
      continue;
    }
    auto progress = before ? table::ReadProgress(table, before->version()) : std::nullopt;
    if (!progress) {
      created.push_back({engine::DisplayName(name),
                         "was first built by the branch, and stays; silt drop removes it"});
      continue;
    }
    const Step* step = workspace.pipeline().Find(name);
    if (const auto loss = step != nullptr
                              ? WhatGoingBackLoses(workspace, *step, table::ProgressId(*promoted))
                              : std::nullopt) {
      throw Error(
          "{} has loaded more since the promotion, and {}. To go back all the same, use silt "
          "rewind.",
          engine::DisplayName(name), *loss);
    }
    replacements.push_back(
        {name, table, before, std::move(progress), false, table::ProgressId(*latest)});
  }
  return replacements;
}

}  // namespace

std::vector<PromotedModel> Promote(Workspace& workspace, const std::string& branch,
                                   const Confirmation& confirm) {
  return Promoter(workspace, branch).Run(confirm);
}

std::vector<PromotedModel> UndoPromotion(Workspace& workspace, const std::string& branch,
                                         const Confirmation& confirm) {
  const Promotion promotion = LastPromotionOf(workspace, branch);
  if (promotion.branch_id.empty()) {
    throw UsageError("the last promotion of {} has been undone already", branch);
  }
  std::vector<PromotedModel> created;
  const std::vector<std::string> names =
      ModelsOf(ReplacementsThatUndo(workspace, promotion, created));
  confirm(names);
  const auto locks = LockModels(workspace, names);
  workspace.session().warehouse().Refresh();
  std::vector<PromotedModel> models =
      Replace(workspace, {.branch = branch}, ReplacementsThatUndo(workspace, promotion, created),
              "restored to its state before the promotion");
  models.insert(models.end(), created.begin(), created.end());
  return models;
}

void FinishPromotions(Workspace& workspace) {
  const PromotionLog& log = workspace.promotions();
  for (const Promotion& promotion : log.Pending()) {
    try {
      if (!log.Finish(workspace.session(), promotion,
                      [&] { DropPromotedBranch(workspace, promotion); })) {
        Warn(fmt::format("a run has overtaken the promotion of {}, which has changed nothing",
                         promotion.branch));
      }
    } catch (const Error& error) {
      Warn(fmt::format(
          "the promotion of {} is unfinished, so its tables are read as they were before it: {}",
          promotion.branch, error.what()));
    }
  }
}

}  // namespace silt::run
