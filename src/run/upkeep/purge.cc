#include "run/upkeep/purge.h"

#include <thread>

#include "base/strings.h"
#include "base/units.h"
#include "lake/history.h"
#include "run/executing/runner.h"
#include "run/notes.h"
#include "run/planning/inputs.h"
#include "run/upkeep/record_rewrite.h"
#include "run/upkeep/unloaded_rows.h"
#include "storage/path.h"
#include "table/clone.h"
#include "table/erasure.h"
#include "table/optimize.h"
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

// Whether a row that leaves the model's input also leaves its table.
bool FollowsDeletions(const Step& step) {
  const project::KindTraits traits = step.kind->traits();
  const bool is_told = traits.deletes_missing || traits.takes_source_key ||
                       (step.source && step.source->gives_change_rows());
  return traits.replaces_table() || traits.mirrors_query() ||
         (traits.mirrors_source() && is_told && step.kind->current_condition() == "true");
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
      tables_(SelectTables(workspace, selectors)) {
  for (const size_t index : workspace.CheckedGraph().Select({})) {
    const Step& step = workspace.pipeline().steps()[index];
    if (!step.is_view() && warehouse_.HasTable(step.model.name)) {
      for (const engine::TableName& input : TablesReadBy(workspace, step)) {
        readers_[warehouse_.TableNamed(input)->root()].push_back(&step);
      }
    }
  }
  std::ranges::for_each(tables_, std::bind_front(&Purge::Survey, this));
  // A branch has copies of the tables' commits, and rows of its own that were made from theirs.
  branches_ = Branch::ListEverywhere(session_.storage(), workspace.config());
  std::erase_if(branches_, [&](const Branch& branch) {
    return branch.exists() &&
           std::ranges::none_of(table_ids_,
                                [&](const auto& id) { return branch.holds.contains(id); }) &&
           std::ranges::none_of(tables_,
                                [&](const auto& entry) { return branch.Hides(entry.name); });
  });
  if (storage::IsUrl(warehouse_.root())) {
    Leave("If the bucket has versioning or soft delete, it keeps the deleted objects for a while.");
  }
}

void Purge::Survey(const ProjectTable& entry) {
  const lake::SnapshotPtr latest = warehouse_.Require(entry.name);
  table::CheckAllowsUpkeep(*entry.table->Begin(latest));
  const auto times_ms = latest->CommitTimes(0);
  histories_.push_back({engine::DisplayName(entry.name), std::ssize(times_ms),
                        times_ms.empty() ? NowMillis() : times_ms.begin()->second});
  table_ids_.insert(latest->metadata().id);
  if (entry.step != nullptr) {
    CheckNoRebuild(*entry.step);
  }
  for (const Step* reader : readers_[entry.table->root()]) {
    CheckNoRebuild(*reader);
    if (Lags(*reader, *latest)) {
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

bool Purge::IsSelected(const engine::TableName& name) const {
  return std::ranges::any_of(tables_, [&](const ProjectTable& entry) {
    return std::ranges::equal(entry.name, name, EqualsIgnoreCase);
  });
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

void Purge::NameNeighbours(const ProjectTable& entry, const lake::Snapshot& latest) {
  const std::string name = engine::DisplayName(entry.name);
  for (const Step* reader : readers_[entry.table->root()]) {
    if (!IsSelected(reader->model.name)) {
      Leave(fmt::format("{0} is made from {1}, and is not purged. {1}+ includes it.",
                        reader->model.DisplayName(), name));
    }
  }
  if (!table::FilesOfShallowClones(warehouse_, latest).empty()) {
    Leave(fmt::format(
        "A shallow clone of {} keeps the files that it has. Drop the clone, and purge again.",
        name));
  }
  if (!entry.is_model()) {
    if (table::ProgressId(latest) != 0) {
      Leave(fmt::format("{} has the state of a model that the project does not have.", name));
    }
    return;
  }
  const Step& step = *entry.step;
  const std::vector<engine::TableName> inputs = TablesReadBy(workspace_, step);
  for (const engine::TableName& input : inputs) {
    if (!IsSelected(input)) {
      Leave(fmt::format("{} is made from {}, which is not purged.", name,
                        Redact(engine::DisplayName(input))));
    }
  }
  if (step.source && step.source->inputs().empty()) {
    Leave(fmt::format("{} is loaded from {}, which may still have the rows.", name,
                      DescribeSource(*step.model.source)));
  }
  for (const std::string& path : step.model.facts.files) {
    Leave(fmt::format("{} reads {}, which may still have the rows.", name, Redact(path)));
  }
  const bool has_history =
      step.kind->traits().keeps_history || step.kind->current_condition() != "true";
  if (has_history || (!inputs.empty() && !FollowsDeletions(step))) {
    Leave(fmt::format(
        "{} keeps rows after they have left its input. Unless you have deleted them there too, do "
        "so and purge again.",
        name));
  }
}

std::vector<std::string> Purge::BranchNames() const {
  std::vector<std::string> names;
  for (const Branch& branch : branches_ | std::views::filter(&Branch::exists)) {
    names.push_back(branch.name());
  }
  return names;
}

std::set<std::string> Purge::ModelNames() const {
  std::set<std::string> names;
  for (const ProjectTable& entry : tables_) {
    names.insert(engine::DisplayName(entry.name));
  }
  // A view has no table, and a model that has always failed has none yet.
  for (const Step& step : workspace_.pipeline().steps()) {
    if (!warehouse_.HasTable(step.model.name) &&
        std::ranges::any_of(TablesReadBy(workspace_, step),
                            std::bind_front(&Purge::IsSelected, this))) {
      names.insert(step.model.DisplayName());
    }
  }
  return names;
}

table::FileTally Purge::Run() {
  for (Branch& branch : branches_) {
    const auto lock = Patiently(warehouse_, [&] { return branch.Lock(); });
    branch.Remove();
  }
  table::FileTally all;
  for (const ProjectTable& entry : tables_) {
    const table::FileTally tally = PurgeTable(entry);
    all = {all.count + tally.count, all.bytes + tally.bytes};
  }
  Patiently(warehouse_, [&] { workspace_.run_log().EraseErrors(ModelNames()); });
  engine::ScratchSpace::RemoveAbandoned();
  return all;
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
    if (const int64_t count = Patiently(
            warehouse_, [&] { return PurgeQuarantine(workspace_, *step, entry.table); })) {
      Leave(fmt::format("{} holds {}{}. Delete those that must go, and purge again.",
                        engine::DisplayName(entry.name), Counted(count, "rejected row"),
                        ReadsOnlyTables(*step) ? " that its model's inputs still give" : ""));
    }
  }

  std::optional<table::Erasure> erasure;
  const lake::SnapshotPtr fence = Patiently(warehouse_, [&] {
    erasure.emplace(session_, entry.table);
    if (!entry.is_model() || table::ProgressId(*warehouse_.Pinned(entry.table)) == 0) {
      table::Change change(session_, entry.table);
      return erasure->CommitFence(change, {.name = "PURGE"});
    }
    RecordRewrite rewrite(workspace_, *step);
    PurgeState(*step, rewrite.change(), rewrite.progress());
    return rewrite.Commit("PURGE", std::bind_front(&table::Erasure::CommitFence, &*erasure));
  });
  for (const Step* reader : readers_[entry.table->root()]) {
    if (Lags(*reader, *fence)) {
      CatchUp(*reader);
    }
    Patiently(warehouse_, [&] { MoveCursors(*reader, *fence); });
  }
  if (warehouse_.FindVersionsInUse(entry.table).Oldest(fence->version()) < fence->version()) {
    throw Error(
        "{} keeps its history, since a model or a new branch has yet to read it. Run the models "
        "that silt plan lists, and purge again.",
        engine::DisplayName(entry.name));
  }
  workspace_.promotions().RemoveLeftoversOf(*fence);
  RemoveDroppedNeighbours(*entry.table);
  return erasure->Finish();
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
  if (const int64_t count = PurgeWaitingRows(workspace_, step, change, progress.waiting)) {
    kept.push_back(Counted(count, "source row") + " that wait for a match");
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

void Purge::MoveCursors(const Step& reader, const lake::Snapshot& fence) {
  const auto lock = LockModel(workspace_, reader.model.name);
  if (workspace_.ProgressOf(reader).id == 0) {
    return;
  }
  CheckNoRebuild(reader);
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
