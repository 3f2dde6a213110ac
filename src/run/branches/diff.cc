#include "run/branches/diff.h"

namespace silt::run {
namespace {

// What identifies a row of the model's table, if anything does.
std::vector<std::string> RowKeyOf(Workspace& workspace, const Step& step) {
  const auto grain = std::ranges::find(step.model.audits, "grain", &project::Audit::name);
  if (grain != step.model.audits.end() && !grain->group_columns.empty()) {
    return grain->group_columns;
  }
  const project::KindTraits traits = step.kind->traits();
  if (traits.takes_source_key && step.source_traits().reads_events) {
    return step.model.source->Find("key")->Names();
  }
  if (traits.takes_source_key) {
    const Json basis = Member<Json>(workspace.ProgressOf(step).source, "replica").value_or(Json());
    return Member<std::vector<std::string>>(basis, "key").value_or(std::vector<std::string>());
  }
  return traits.is_keyed() ? step.kind->key_columns() : std::vector<std::string>();
}

Json ValuesToJson(const std::vector<std::pair<std::string, Json>>& values) {
  Json object;
  for (const auto& [name, value] : values) {
    object[name] = value;
  }
  return object;
}

}  // namespace

Json ModelDiff::ToJson() const {
  Json counts = Json::object();
  for (const auto& [name, count] : rows.changed_columns) {
    counts[name] = count;
  }
  Json samples = Json::array();
  for (const table::SnapshotDiff::Sample& sample : rows.samples) {
    samples.push_back({{"change", sample.change},
                       {"before", ValuesToJson(sample.before)},
                       {"after", ValuesToJson(sample.after)}});
  }
  return {{"model", model},
          {"state", state},
          {"compared_version", OrNull(compared_version)},
          {"column_changes", rows.column_changes},
          {"key", rows.key},
          {"rows_before", rows.rows_before},
          {"rows_after", rows.rows_after},
          {"added", rows.added},
          {"removed", rows.removed},
          {"changed", rows.changed},
          {"changed_columns", std::move(counts)},
          {"samples", std::move(samples)}};
}

std::vector<ModelDiff> DiffModels(Workspace& workspace, const std::vector<std::string>& selectors,
                                  int sample_count) {
  if (workspace.branch() == nullptr) {
    throw UsageError("a diff compares a branch with the warehouse. Name one with --branch.");
  }
  const Branch& branch = *workspace.branch();
  engine::Warehouse& warehouse = workspace.session().warehouse();
  std::vector<ModelDiff> diffs;
  for (const size_t index : workspace.CheckedGraph().Select(selectors)) {
    const Step& step = workspace.pipeline().steps()[index];
    const BranchMember* member = branch.Find(step.model.name);
    if (member == nullptr) {
      continue;
    }
    ModelDiff& diff = diffs.emplace_back(step.model.DisplayName());
    if (!member->finished_version || step.is_view()) {
      diff.state = !member->failure.empty() ? "failed" : step.is_view() ? "view" : "unfinished";
    }
    if (step.is_view()) {
      continue;
    }
    const lake::TablePtr own = warehouse.TableNamed(step.model.name);
    diff.compared_version = member->compared_version;
    const lake::SnapshotPtr before =
        diff.compared_version
            ? warehouse.TableAt(branch.InWarehouse(own->root()).value())->At(*diff.compared_version)
            : nullptr;
    diff.rows = table::DiffSnapshots(workspace.session(), before, warehouse.Pinned(own),
                                     RowKeyOf(workspace, step), sample_count);
    if (diff.state.empty()) {
      diff.state = !before ? "new" : diff.rows.empty() ? "equal" : "differs";
    }
  }
  return diffs;
}

}  // namespace silt::run
