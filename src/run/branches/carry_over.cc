#include "run/branches/carry_over.h"

#include "base/strings.h"
#include "engine/analysis/column_use.h"
#include "lake/history.h"
#include "run/checking/lineage.h"
#include "run/planning/through_views.h"
#include "run/planning/upstream_changes.h"
#include "table/changes.h"
#include "table/snapshot_diff.h"

namespace silt::run {
namespace {

// The one version of the input that the record has read, if it does not name several.
std::optional<int64_t> VersionSeen(table::Progress& progress, const lake::Table& input,
                                   int64_t cloned_version) {
  std::set<int64_t> versions;
  progress.ForEachCursor([&](const Json& cursor) {
    if (IsCursorInto(cursor, input)) {
      versions.insert(cursor["version"].get<int64_t>());
    }
  });
  if (versions.size() > 1) {
    return std::nullopt;
  }
  return versions.empty() ? cloned_version : *versions.begin();
}

// Lineage knows only the columns that the input has now. One that is gone or has moved matters to a
// query that names it, or that has a star.
bool MayNoticeLostOrMovedColumn(Workspace& workspace, const Step& step,
                                const schema::Schema& before, const schema::Schema& after) {
  engine::ColumnUse use{.all_but = std::nullopt};
  ThroughViews(workspace.pipeline(), step, [&](const Step& each) {
    project::Bindings bindings = each.model.Bind(workspace.NowMicros());
    bindings.source = "source";
    bindings.interval = TimeRange();
    for (const bool is_incremental : {false, true}) {
      bindings.is_incremental = is_incremental;
      use.Include(engine::ColumnUse::Of(project::ExpandBatchMacros(each.model.query, bindings)));
    }
    return "";
  });
  for (size_t i = 0; i < before.size(); ++i) {
    const bool has_stayed = i < after.size() && after[i].name == before[i].name;
    const bool is_gone = schema::FindField(after, before[i].name) == nullptr;
    if (!has_stayed && (use.all_but || (is_gone && use.MayRead(before[i].name)))) {
      return true;
    }
  }
  return false;
}

// Also past batches without rows. The files and records that those have replaced are not kept for a
// reader.
int64_t PastCompactions(const lake::Table& table, int64_t version, int64_t last) {
  while (version < last && !lake::ChangesRowsOrColumns(table, version, version + 1)) {
    ++version;
  }
  return version;
}

// Moves `progress` on to the input's newest version, if that changes nothing for the model.
bool CarryOverInput(Workspace& workspace, const Step& step, const BranchMember& input,
                    const std::set<std::string>& columns, table::Progress& progress) {
  const lake::SnapshotPtr latest = workspace.session().warehouse().Require(input.name);
  const lake::TablePtr& table = latest->table();
  const auto seen = VersionSeen(progress, *table, input.base->version);
  if (latest->version() == input.base->version || !seen) {
    return false;
  }
  const int64_t kept = PastCompactions(*table, *seen, input.base->version);
  const auto old_progress = table::ReadProgress(table, kept);
  const auto new_progress = table::ReadProgress(table, latest->version());
  const std::string name = engine::DisplayName(input.name);
  if (!old_progress || !new_progress || !HasSeen(progress, name, *old_progress) ||
      MayNoticeLostOrMovedColumn(workspace, step, table->At(*seen)->schema(), latest->schema())) {
    return false;
  }
  const lake::SnapshotPtr before = table->At(kept);
  table::RequireFiles(engine::ScanSpec::Of(before));
  if (!table::HaveSameRows(workspace.session(), before, latest, columns)) {
    return false;
  }
  progress.ForEachCursor([&](Json& cursor) {
    if (IsCursorInto(cursor, *table)) {
      sources::MoveCursor(cursor, *latest, *new_progress);
    }
  });
  MarkAsSeen(progress, name, *new_progress);
  return true;
}

}  // namespace

bool IsCursorInto(const Json& cursor, const lake::Table& table) {
  const std::string digest = table.CommitDigest(cursor["version"]);
  return !digest.empty() && cursor["commit"] == digest;
}

bool CarryOver(Workspace& workspace, const Step& step) {
  const Branch& branch = *workspace.branch();
  const BranchMember& member = *branch.Find(step.model.name);
  engine::Session& session = workspace.session();
  session.warehouse().Refresh();
  const lake::TablePtr table = session.warehouse().TableNamed(step.model.name);
  table::Progress progress = workspace.ProgressOf(step);
  // A model with an outside source does not go back over its rows when a table changes.
  if (member.mode != BranchMember::Mode::kFollow || progress.id == 0 ||
      progress.id != member.base_progress || (step.source && step.source->inputs().empty()) ||
      table::WasChangedByOthers(table)) {
    return false;
  }
  bool has_moved = false;
  for (const auto& [name, columns] :
       Lineage(workspace).ColumnsRead(step).value_or(Lineage::ColumnsByTable())) {
    const BranchMember* input = branch.Find(Split(name, '.'));
    if (input != nullptr && input != &member && input->base) {
      try {
        has_moved = CarryOverInput(workspace, step, *input, columns, progress) || has_moved;
      } catch (const lake::HistoryGoneError&) {
        continue;  // The model's own run finds a way, or says what is gone.
      }
    }
  }
  if (has_moved) {
    table::Change change(session, table);
    table::WriteProgress(change, progress, table::NextBatch(change));
    change.Commit({.name = "STREAMING UPDATE"});
  }
  return has_moved;
}

}  // namespace silt::run
