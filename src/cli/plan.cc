#include "run/planning/plan.h"

#include "base/strings.h"
#include "base/units.h"
#include "cli/commands.h"
#include "run/planning/logic.h"

namespace silt::cli {
namespace {

std::string CostOf(const run::ModelPlan& plan) {
  std::vector<std::string> parts;
  if (plan.batches > 1) {
    parts.push_back(FormatCount(*plan.batches) + " batches");
  }
  if (plan.bytes_to_read > 0) {
    parts.push_back("reads up to " + FormatBytes(*plan.bytes_to_read));
  }
  return parts.empty() ? "" : " (" + Join(parts, ", ") + ")";
}

void PrintPlan(const run::ModelPlan& plan, size_t width) {
  using Action = run::ModelPlan::Action;
  fmt::print("{:<{}}  {:<7}  {}{}\n", plan.model, width, plan.action_name(), plan.reason,
             CostOf(plan));
  if (!plan.edits.empty()) {
    const bool goes_forward = plan.action == Action::kNone || plan.action == Action::kUpdate;
    fmt::print("{:<{}}  definition changed: {}{}\n", "", width + 9, Join(plan.edits, ", "),
               goes_forward ? "; it applies to later rows only, until --full-refresh" : "");
  }
  if (plan.mixed_since_version) {
    fmt::print("{:<{}}  {}\n", "", width + 9,
               run::DescribeMixedLogic(plan.model, *plan.mixed_since_version));
  }
  if (!plan.column_changes.empty()) {
    fmt::print("{:<{}}  the query {}\n", "", width + 9, Join(plan.column_changes, ", "));
  }
}

}  // namespace

ExitCode Plan(const run::RunRequest& request, const CommonOptions& common) {
  const auto workspace = OpenWorkspace(common, run::TableLookup::kAsk, true);
  const std::vector<run::ModelPlan> plans = run::PlanModels(*workspace, request);
  if (common.json) {
    PrintJson(plans);
    return ExitCode::kDone;
  }
  if (plans.empty() && common.branch) {
    fmt::print("{}\n", kNothingDiffers);
  }
  size_t width = 0;
  for (const run::ModelPlan& plan : plans) {
    width = std::max(width, plan.model.size());
  }
  for (const run::ModelPlan& plan : plans) {
    PrintPlan(plan, width);
  }
  return ExitCode::kDone;
}

}  // namespace silt::cli
