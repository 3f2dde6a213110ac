#include "run/planning/selection.h"

#include "base/strings.h"
#include "spark/job.h"

namespace silt::run {
namespace {

void CheckMayBackfill(const Step& step) {
  const project::KindTraits traits = step.kind->traits();
  const std::string name = step.model.DisplayName();
  if (traits.keeps_history) {
    throw UsageError(
        "{} keeps history that a backfill cannot redo. To start it over, use: silt run {}+ "
        "--full-refresh",
        name, name);
  }
  if (!traits.replaces_table() && !traits.mirrors_query() &&
      (!step.uses_intervals() || traits.redo == project::Redo::kRepeatsRows)) {
    throw UsageError(
        "{0} {1}, so it cannot be backfilled. Use silt rewind, or rebuild it with: "
        "silt run {0}+ --full-refresh",
        name, step.uses_intervals() ? "adds to what it has stored" : "has no intervals");
  }
}

// A table that no model stores has nothing to redo, so the range goes to the models that read it.
std::vector<Selected> SelectBackfill(const Pipeline& pipeline, const project::Graph& graph,
                                     const RunRequest& request) {
  std::vector<std::string> targets;
  std::vector<std::string> reached;
  std::vector<std::string> readers;
  for (std::string name : request.selectors) {
    name.resize(name.size() - (name.ends_with('+') ? 1 : 0));
    const size_t known = readers.size();
    const Step* named = pipeline.Find(Split(name, '.'));
    for (const Step& step : pipeline.steps()) {
      const auto is_it = [&](const engine::TableUse& use) {
        return EqualsIgnoreCase(engine::DisplayName(use.name), name);
      };
      if ((named == nullptr || named->is_view()) && std::ranges::any_of(step.Inputs(), is_it)) {
        reached.push_back(readers.emplace_back(step.model.DisplayName() + "+"));
      }
    }
    if (readers.size() == known) {
      reached.push_back(targets.emplace_back(name) + "+");
    }
  }
  const auto among = [&](const std::vector<std::string>& selectors) {
    return selectors.empty() ? std::vector<size_t>() : graph.Select(selectors);
  };
  const std::vector<size_t> redone = among(targets);
  const std::vector<size_t> told = among(readers);
  std::vector<Selected> selected;
  for (const size_t index : graph.Select(reached)) {
    const Step& step = pipeline.steps()[index];
    RunOptions options{.role = RunOptions::Role::kFollow};
    if (std::ranges::count(redone, index) > 0 && !step.is_view()) {
      CheckMayBackfill(step);
      options = {.role = RunOptions::Role::kBackfill, .window = request.window};
    } else if (std::ranges::count(told, index) > 0) {
      options.assumed_backfill.Add(request.window->In(step.model.schedule.zone));
    }
    selected.push_back({index, std::move(options)});
  }
  return selected;
}

// --engine spark passes over the models that Spark cannot run, unless they are named. It leaves
// those alone that only follow a backfill.
bool IsOnSpark(const Step& step, const RunOptions& options, const RunRequest& request) {
  if (!request.engine || options.role == RunOptions::Role::kFollow) {
    return step.model.runs_on_spark;
  }
  const auto cause =
      spark::WhyNotOnSpark(step.model, step.kind->traits(), step.source_traits().runs_on_spark);
  const std::string name = step.model.DisplayName();
  if (request.engine == "spark" && cause && ContainsIgnoreCase(request.selectors, name)) {
    throw UsageError("{}: {}. Run it without --engine spark.", name, *cause);
  }
  return request.engine == "spark" && !cause;
}

std::vector<Selected> SelectRun(const project::Graph& graph, const RunRequest& request) {
  std::vector<Selected> selected;
  for (const size_t index : graph.Select(request.selectors)) {
    selected.push_back({index,
                        {.window = request.window,
                         .compares = request.compares,
                         .is_catching_up = request.catches_up}});
    if (request.full_refresh) {
      selected.back().options.rebuild_reason = "full refresh";
    }
  }
  return selected;
}

}  // namespace

std::vector<Selected> Select(const Workspace& workspace, const project::Graph& graph,
                             const RunRequest& request) {
  const Pipeline& pipeline = workspace.pipeline();
  const Branch* branch = workspace.branch();
  if (request.is_forward_only && branch == nullptr) {
    throw UsageError(
        "--forward-only goes with --branch. In the warehouse, an edit always goes forward.");
  }
  if (branch != nullptr && request.engine == "spark") {
    throw UsageError("Spark cannot read a branch's clones. Run it without --engine spark.");
  }
  if (request.window && request.window->In(TimeZone()).empty()) {
    throw UsageError("--end must lie after --start, since the range does not include its end");
  }
  std::vector<Selected> selected =
      request.is_backfill ? SelectBackfill(pipeline, graph, request) : SelectRun(graph, request);
  std::erase_if(selected, [&](const Selected& each) {
    return branch != nullptr && branch->Find(pipeline.steps()[each.index].model.name) == nullptr;
  });
  for (auto& [index, options] : selected) {
    options.is_on_spark = branch == nullptr && IsOnSpark(pipeline.steps()[index], options, request);
  }
  return selected;
}

}  // namespace silt::run
