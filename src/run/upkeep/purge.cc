#include "run/upkeep/purge.h"

#include <thread>

#include "base/strings.h"
#include "base/units.h"
#include "lake/history.h"
#include "run/executing/runner.h"
#include "run/log/progress_summary.h"
#include "run/notes.h"
#include "run/planning/inputs.h"
#include "run/planning/logic.h"
#include "run/upkeep/record_rewrite.h"
#include "run/upkeep/unloaded_rows.h"
#include "storage/path.h"
#include "table/clone.h"
#include "table/erasure.h"
#include "table/first_build.h"
#include "table/optimize.h"
#include "table/progress.h"
#include "table/quarantine.h"
#include "table/rebuild.h"

namespace silt::run {
namespace {

// A continuous run holds each model for a moment at a time, and other writers may get in the way.
template <typename Work>
auto Patiently(engine::Warehouse& warehouse, const Work& work) {
  using namespace std::chrono_literals;
  for (const auto end = std::chrono::steady_clock::now() + 20s;;) {
    try {
      warehouse.Refresh();
      return work();
    } catch (const BusyError&) {
      if (std::chrono::steady_clock::now() > end) {
        throw;
      }
    } catch (const lake::ConflictError&) {
      if (std::chrono::steady_clock::now() > end) {
        throw;
      }
    }
    std::this_thread::sleep_for(50ms);
  }
}

// Whether each value that leaves the model's inputs is sure to leave its table too.
bool FollowsDeletions(const Step& step) {
  const project::KindTraits traits = step.kind->traits();
  const project::Model& model = step.model;
  if (traits.replaces_table() || traits.mirrors_query()) {
    return Lower(model.query).find(" as of ") == std::string::npos;
  }
  const bool is_told = traits.deletes_missing || traits.takes_source_key ||
                       (step.source && step.source->gives_change_rows());
  const bool may_pass_over = std::ranges::any_of(
      std::array{"merge_filter", "when_matched", "ignore_null_updates", "order_by"},
      [&](const char* option) { return model.kind.Find(option) != nullptr; });
  // What a row has looked up stays as it was then.
  const bool looks_up = step.source && (!model.facts.tables.empty() || model.facts.clock);
  return traits.mirrors_source() && is_told && !may_pass_over && !looks_up &&
         step.kind->current_condition() == "true";
}

// A branch has copies of the table's commits, and rows of its own that were made from the table's.
bool Uses(const Branch& branch, const ProjectTable& entry, const lake::Snapshot& latest) {
  return branch.holds.contains(latest.metadata().id) || branch.Hides(entry.name);
}

// As in "FILES (path 'landing')".
std::string DescribeSource(const project::Clause& source) {
  for (const char* name : {"path", "topic", "stream", "table"}) {
    if (const project::Option* option = source.Find(name)) {
      return Redact(fmt::format("{} ({} {})", source.name(), name, Trim(option->value())));
    }
  }
  return source.name();
}

// A crash may have left one in the middle of its removal.
void RemoveDroppedNeighbours(const lake::Table& table) {
  const std::string parent = storage::ParentOf(table.root());
  for (const std::string& name : table.storage().List(parent, "")) {
    if (name.starts_with(".dropped-")) {
      table.storage().RemoveFolder(storage::JoinPath(parent, name));
    }
  }
}

}  // namespace

Purge::Purge(Workspace& workspace, const std::vector<std::string>& selectors)
    : workspace_(workspace),
      session_(workspace.session()),
      warehouse_(session_.warehouse()),
      selection_(SelectTables(workspace, selectors)),
      branches_(Branch::ListEverywhere(session_.storage(), workspace.config())) {
  FindReaders();
  std::ranges::for_each(selection_.tables, std::bind_front(&Purge::Survey, this));
  for (const Step& step : workspace.pipeline().steps()) {
    if (!models().contains(step.model.DisplayName())) {
      continue;
    }
    if (!step.is_view()) {
      NameFirstBuilds(step);
    } else if (selection_.tables.empty()) {
      Leave(fmt::format("{0} is a view, and stores nothing. +{0} takes the tables that it reads.",
                        step.model.DisplayName()));
    }
  }
  NameOwnerlessFirstBuilds();
  if (storage::IsUrl(warehouse_.root())) {
    Leave("If the bucket has versioning or soft delete, it keeps the deleted objects for a while.");
  }
}

void Purge::FindReaders() {
  for (const size_t index : workspace_.CheckedGraph().Select({})) {
    const Step& step = workspace_.pipeline().steps()[index];
    if (!step.is_view()) {
      auto& readers = warehouse_.HasTable(step.model.name) ? readers_ : unbuilt_readers_;
      for (const engine::TableName& input : TablesReadBy(workspace_, step)) {
        readers[warehouse_.TableNamed(input)->root()].push_back(&step);
      }
    }
  }
  for (const engine::TableName& name : selection_.others) {
    const lake::TablePtr table = warehouse_.TableNamed(name);
    if (const auto version = table->LatestVersion();
        version && table::BatchAt(table, *version) > 0) {
      table::ReadProgress(table, *version).value().ForEachCursor([&](Json& cursor) {
        foreign_readers_[cursor.value("table_id", "")].insert(name);
      });
    }
  }
}

void Purge::Survey(const ProjectTable& entry) {
  const lake::SnapshotPtr latest = warehouse_.Pinned(entry.table);
  table::CheckAllowsUpkeep(*entry.table->Begin(latest));
  const auto times_ms = latest->CommitTimes(0);
  histories_.push_back({engine::DisplayName(entry.name), std::ssize(times_ms),
                        times_ms.empty() ? NowMillis() : times_ms.begin()->second});
  for (const Branch& branch : branches_) {
    if (Uses(branch, entry, *latest)) {
      branch_names_.insert(branch.name());
    }
  }
  if (entry.step != nullptr) {
    CheckNoRebuild(*entry.step);
  }
  for (const Step* reader : readers_[entry.table->root()]) {
    CheckNoRebuild(*reader);
    if (Lags(*reader, *latest)) {
      CheckNotEdited(*reader);
      lagging_.insert(reader->model.DisplayName());
    }
  }
  NameNeighbours(entry, *latest);
}

// Its batches rest on the record that it began from.
void Purge::CheckNoRebuild(const Step& step) const {
  const lake::TablePtr table = warehouse_.TableNamed(step.model.name);
  if (table::FindRebuild(session_, table, table::ListRebuilds(table),
                         DefinitionWithViews(workspace_, step))
          .staged) {
    throw Error(
        "{0} has an unfinished rebuild. Finish it with silt run {0}, or give it up with silt "
        "rewind, and then purge.",
        step.model.DisplayName());
  }
}

// A run would replace all of its rows, and the purge would then take the way back.
void Purge::CheckNotEdited(const Step& step) const {
  const project::KindTraits traits = step.kind->traits();
  if ((traits.replaces_table() || traits.mirrors_query()) &&
      HasOtherLogic(workspace_.pipeline(), step, workspace_.ProgressOf(step))) {
    throw Error(
        "{0} has yet to read its input, and has been edited since its last run. Run it with silt "
        "run {0}, or take the edit back, and then purge.",
        step.model.DisplayName());
  }
}

bool Purge::IsSelected(const engine::TableName& name) const {
  return std::ranges::count(selection_.tables, warehouse_.TableNamed(name)->root(),
                            [](const ProjectTable& entry) { return entry.table->root(); }) > 0;
}

// A model that reads the table whole needs none of its history. But it has the old rows until it
// runs, which matters if it is to be purged too.
bool Purge::Lags(const Step& reader, const lake::Snapshot& latest) const {
  const auto table_id = [&] { return latest.metadata().id; };
  if (const auto read = reader.VersionRead(warehouse_, latest.table(), table_id)) {
    return lake::LastVersionWithSameRows(latest, *read) < latest.version();
  }
  bool lags = false;
  workspace_.ProgressOf(reader).ForEachCursor([&](Json& stored) {
    const lake::Cursor cursor = lake::Cursor::FromJson(stored).value();
    lags = lags || (cursor.table_id == table_id() && cursor.HasChangesAfter(*latest.table()));
  });
  return lags && IsSelected(reader.model.name);
}

void Purge::Leave(std::string sentence) {
  if (std::ranges::count(out_of_reach_, sentence) == 0) {
    out_of_reach_.push_back(std::move(sentence));
  }
}

// Without a commit there can be no fence, so a run that has lost its lock might yet need the files.
void Purge::NameFirstBuilds(const Step& step) {
  const std::string name = step.model.DisplayName();
  if (const lake::TablePtr own = warehouse_.TableNamed(step.model.name);
      table::HasUnfinishedFirstBuild(own)) {
    table::CheckNeverLoaded(own);
    Leave(fmt::format(
        "{0} has an unfinished first build, whose files may have the rows. Finish it with silt run "
        "{0}, or give it up with silt drop {0}, and purge again.",
        name));
  }
  if (const lake::TablePtr quarantine =
          warehouse_.TableNamed(table::QuarantineName(step.model.name));
      table::HasUnfinishedFirstBuild(quarantine)) {
    Leave(fmt::format("An unfinished run of {} has left rejected rows in {}. Delete that folder.",
                      name, Redact(quarantine->root())));
  }
}

// Nothing records what they were made from, so any of them may have the rows.
void Purge::NameOwnerlessFirstBuilds() {
  for (const engine::TableName& name : table::ListUnfinishedFirstBuilds(session_)) {
    engine::TableName model = name;
    if (model.back().ends_with(table::kQuarantineSuffix)) {
      model.back().resize(model.back().size() - table::kQuarantineSuffix.size());
    }
    if (const Step* step = workspace_.pipeline().Find(model); step == nullptr || step->is_view()) {
      Leave(fmt::format(
          "{} has a table's files but no log, and they may have the rows. If they are left from an "
          "interrupted CREATE TABLE or first build, delete them.",
          Redact(warehouse_.TableNamed(name)->root())));
    }
  }
}

void Purge::NameNeighbours(const ProjectTable& entry, const lake::Snapshot& latest) {
  const std::string name = engine::DisplayName(entry.name);
  for (const Step* reader : unbuilt_readers_[entry.table->root()]) {
    NameFirstBuilds(*reader);
  }
  for (const Step* reader : readers_[entry.table->root()]) {
    if (!IsSelected(reader->model.name)) {
      Leave(fmt::format("{0} is made from {1}, and is not purged. {1}+ includes it.",
                        reader->model.DisplayName(), name));
    }
  }
  for (const engine::TableName& reader : foreign_readers_[latest.metadata().id]) {
    if (!IsSelected(reader)) {
      Leave(fmt::format(
          "{} was made from {} by a model that this project does not have, and is not purged. If "
          "another project has it, run that first, and purge there too.",
          engine::DisplayName(reader), name));
    }
  }
  if (!table::FilesOfShallowClones(warehouse_, latest).empty()) {
    Leave(fmt::format(
        "A shallow clone of {} keeps the files that it has. Drop the clone, and purge again.",
        name));
  }
  if (entry.is_model()) {
    NameInputs(*entry.step);
  } else if (table::ProgressId(latest) != 0) {
    Leave(fmt::format("{} has the state of a model that the project does not have.", name));
  }
}

void Purge::NameInputs(const Step& step) {
  const std::string name = step.model.DisplayName();
  if (!step.model.statements.empty()) {
    Leave(fmt::format("The statements after the query of {} may have copied its rows elsewhere.",
                      name));
  }
  const std::vector<engine::TableName> inputs = TablesReadBy(workspace_, step);
  for (const engine::TableName& input : inputs) {
    if (!IsSelected(input)) {
      Leave(fmt::format("{} is made from {}, which is not purged.", name,
                        Redact(engine::DisplayName(input))));
    }
  }
  if (step.source && step.source->inputs().empty()) {
    Leave(fmt::format(
        "{} is loaded from {}, which may still have the rows.{}", name,
        DescribeSource(*step.model.source),
        step.source_traits().reads_files ? " The model keeps the names of those files." : ""));
  }
  for (const std::string& path : step.model.facts.files) {
    Leave(fmt::format("{} reads {}, which may still have the rows.", name, Redact(path)));
  }
  const bool has_history =
      step.kind->traits().keeps_history || step.kind->current_condition() != "true";
  if (has_history || (!inputs.empty() && !FollowsDeletions(step))) {
    Leave(fmt::format(
        "{} may keep rows or values after they have left its inputs. Unless you have deleted them "
        "there too, do so and purge again.",
        name));
  }
}

table::FileTally Purge::Run() {
  workspace_.RemoveExpiredBranches();
  table::FileTally all;
  for (const ProjectTable& entry : selection_.tables) {
    const table::FileTally tally = PurgeTable(entry);
    all = {all.count + tally.count, all.bytes + tally.bytes};
  }
  Patiently(warehouse_, [&] { workspace_.run_log().EraseErrors(models()); });
  engine::ScratchSpace::RemoveAbandoned();
  return all;
}

// A first build has no mark until it commits, and would then need history that is gone.
std::vector<std::unique_ptr<storage::Lock>> Purge::HoldFirstBuilds(const ProjectTable& entry) {
  std::vector<std::unique_ptr<storage::Lock>> locks;
  for (const Step* reader : unbuilt_readers_[entry.table->root()]) {
    auto lock = Patiently(warehouse_, [&] { return LockModel(workspace_, reader->model.name); });
    if (!warehouse_.TableNamed(reader->model.name)->LatestVersion()) {
      locks.push_back(std::move(lock));
      continue;
    }
    readers_[entry.table->root()].push_back(reader);
    Leave(fmt::format("{} was first built during this purge, and is not purged. Purge again.",
                      reader->model.DisplayName()));
  }
  return locks;
}

table::FileTally Purge::PurgeTable(const ProjectTable& entry) {
  const Step* step = entry.step;
  const auto lock = Patiently(warehouse_, [&] {
    return step != nullptr ? LockModel(workspace_, step->model.name) : nullptr;
  });
  if (entry.is_model()) {
    CheckNoRebuild(*step);
    for (const lake::TablePtr& stale : table::ListRebuilds(entry.table)) {
      table::DiscardRebuild(session_, *stale);
    }
  } else if (entry.is_quarantine) {
    PurgeRejects(entry);
  }

  const auto first_builds = HoldFirstBuilds(entry);
  std::optional<table::Erasure> erasure;
  const lake::SnapshotPtr fence = Patiently(warehouse_, [&] {
    erasure.emplace(session_, entry.table);
    if (!entry.is_model() || table::ProgressId(*warehouse_.Pinned(entry.table)) == 0) {
      table::Change change(session_, entry.table);
      return erasure->CommitFence(change, {.name = "PURGE"});
    }
    RecordRewrite rewrite(workspace_, entry.name);
    PurgeState(*step, rewrite.change(), rewrite.progress());
    return rewrite.Commit("PURGE", std::bind_front(&table::Erasure::CommitFence, &*erasure));
  });
  BringReadersTo(entry, *fence);
  for (Branch& branch : branches_) {
    if (Uses(branch, entry, *fence)) {
      const auto held = Patiently(warehouse_, [&] { return branch.Lock(); });
      branch.Remove();
    }
  }
  if (warehouse_.FindVersionsInUse(entry.table).Oldest(fence->version()) < fence->version()) {
    throw Error(
        "{} keeps its history, since a model or a new branch has yet to read it. Run the models "
        "that silt plan lists, and purge again.",
        engine::DisplayName(entry.name));
  }
  workspace_.promotions().RemoveLeftoversOf(*entry.table);
  RemoveDroppedNeighbours(*entry.table);
  const table::FileTally tally = erasure->Finish();
  if (const auto& strangers = erasure->strangers(); !strangers.empty()) {
    Leave(fmt::format("The folder of {} has {} that silt does not know, such as {}.",
                      engine::DisplayName(entry.name), Counted(std::ssize(strangers), "file"),
                      storage::Relative(entry.table->root(), strangers[0])));
  }
  return tally;
}

void Purge::PurgeRejects(const ProjectTable& quarantine) {
  const std::string name = engine::DisplayName(quarantine.name);
  const bool may_edit = std::ranges::none_of(
      readers_[quarantine.table->root()],
      [](const Step* reader) { return reader->source_traits().stops_at_changes; });
  const UnloadedRows rows = Patiently(warehouse_, [&] {
    return PurgeQuarantine(workspace_, *quarantine.step, quarantine.table, may_edit);
  });
  if (rows.removed > 0) {
    removals_.push_back(fmt::format("Removed {} from {}, which its model's inputs no longer give.",
                                    Counted(rows.removed, "row"), name));
  }
  if (rows.left > 0) {
    Leave(fmt::format("{} holds {}. Delete any that must go, and purge again.", name,
                      Counted(rows.left, "rejected row")));
  }
}

void Purge::BringReadersTo(const ProjectTable& entry, const lake::Snapshot& fence) {
  for (const Step* reader : readers_[entry.table->root()]) {
    if (Lags(*reader, fence)) {
      CatchUp(*reader);
    }
    Patiently(warehouse_, [&] { MoveCursors(reader->model.name, fence); });
  }
  for (const engine::TableName& reader : foreign_readers_[fence.metadata().id]) {
    Patiently(warehouse_, [&] { MoveCursors(reader, fence); });
  }
}

void Purge::PurgeState(const Step& step, table::Change& change, table::Progress& progress) {
  std::vector<std::string> kept;
  // What another kind has kept means nothing to this one.
  if (progress.kind_name == step.model.kind.name()) {
    kept.push_back(step.kind->PurgeState(change, progress.kind));
  } else {
    progress.kind = {};
  }
  if (step.source && progress.source_type == step.model.source->name()) {
    kept.push_back(step.source->PurgeState(change, progress));
  }
  const UnloadedRows waiting = PurgeWaitingRows(workspace_, step, change, progress.waiting);
  if (waiting.removed > 0) {
    removals_.push_back(
        fmt::format("Removed {} that waited in {}, and that its source no longer has as they were. "
                    "If they were only updated, --full-refresh loads them.",
                    Counted(waiting.removed, "row"), step.model.DisplayName()));
  }
  if (waiting.left > 0) {
    kept.push_back(Counted(waiting.left, "source row") + " that wait for a match");
  }
  if (HasTextMark(progress.source)) {
    kept.emplace_back("its high-water mark, which is a value of the source");
  }
  if (!Member<Json>(progress.function, "state").value_or(Json()).empty()) {
    kept.emplace_back("the state of its function");
  }
  std::erase(kept, "");
  for (const std::string& what : kept) {
    Leave(fmt::format("{} keeps {}. --full-refresh builds that anew from its input.",
                      step.model.DisplayName(), what));
  }
}

void Purge::MoveCursors(const engine::TableName& reader, const lake::Snapshot& fence) {
  const auto lock = LockModel(workspace_, reader);
  const lake::SnapshotPtr latest = warehouse_.Pinned(warehouse_.TableNamed(reader));
  if (!latest || table::ProgressId(*latest) == 0) {
    return;
  }
  if (const Step* step = workspace_.pipeline().Find(reader); step != nullptr && !step->is_view()) {
    CheckNoRebuild(*step);
  } else if (!table::ListRebuilds(latest->table()).empty()) {
    return;  // A new record would make its project forget the rebuild.
  }
  RecordRewrite rewrite(workspace_, reader);
  bool has_moved = false;
  rewrite.progress().ForEachCursor([&](Json& stored) {
    const lake::Cursor cursor = lake::Cursor::FromJson(stored).value();
    if (cursor.version < fence.version() &&
        fence.table()->CommitDigest(cursor.version) == cursor.commit_digest &&
        lake::LastVersionWithSameRows(fence, cursor.version) == fence.version()) {
      stored.update(lake::Cursor::At(fence).ToJson());
      has_moved = true;
    }
  });
  if (has_moved) {
    rewrite.Commit("FOLLOW PURGE");
  }
}

void Purge::CatchUp(const Step& reader) {
  CheckNotEdited(reader);
  const std::string name = reader.model.DisplayName();
  Patiently(warehouse_, [&] {
    RunObserver silent;
    const ModelResult result =
        Runner(workspace_, {.selectors = {name}, .catches_up = true}, silent).Run().at(0);
    if (result.status == Status::kSkipped) {
      throw BusyError("{}: {}", name, result.reason);
    }
    if (result.status == Status::kFailed) {
      throw Error(
          "{0} must read its input before that is purged, and has failed: {1}\nFix or drop {0}, "
          "and purge again.",
          name, result.error);
    }
  });
}

}  // namespace silt::run
