#include "run/selection.h"

namespace silt::run {
namespace {

void CheckMayBackfill(const Step& step) {
  const kinds::Traits traits = step.kind->traits();
  const std::string name = step.model.DisplayName();
  if (traits.keeps_history) {
    throw UsageError(
        "{} keeps history that a backfill cannot redo. To start it over, use: silt run {}+ "
        "--full-refresh",
        name, name);
  }
  if (!traits.replaces_table &&
      (!step.uses_intervals() || traits.redo == kinds::Redo::kRepeatsRows)) {
    throw UsageError(
        "{0} {1}, so a range of time cannot be redone there. Use silt rewind, or rebuild it with: "
        "silt run {0}+ --full-refresh",
        name, step.uses_intervals() ? "only adds rows" : "has no intervals");
  }
}

}  // namespace

std::vector<Selected> Select(const Pipeline& pipeline, const project::Graph& graph,
                             const RunRequest& request) {
  std::vector<std::string> selectors = request.selectors;
  for (std::string& selector : selectors) {
    selector += request.is_backfill && !selector.ends_with('+') ? "+" : "";
  }
  std::vector<std::string> targets = request.selectors;
  for (std::string& target : targets) {
    target.resize(target.size() - (target.ends_with('+') ? 1 : 0));
  }
  const std::vector<size_t> redone = graph.Select(targets);
  std::vector<Selected> selected;
  for (const size_t index : graph.Select(selectors)) {
    const Step& step = pipeline.steps()[index];
    Orders orders{.window = request.window};
    if (request.window && request.window->In(step.model.schedule.zone).empty()) {
      throw UsageError("--end must lie after --start, since the range does not include its end");
    }
    if (request.full_refresh) {
      orders.rebuild_reason = "full refresh";
    }
    if (request.is_backfill && std::ranges::count(redone, index) > 0) {
      CheckMayBackfill(step);
      orders.role = Orders::Role::kBackfill;
    } else if (request.is_backfill) {
      orders = {.role = Orders::Role::kFollow};
    }
    selected.push_back({index, std::move(orders)});
  }
  return selected;
}

}  // namespace silt::run
