#include "run/checking/verify.h"

#include "base/units.h"
#include "cli/commands.h"
#include "cli/progress_lines.h"

namespace silt::cli {
namespace {

using VerdictOutcome = run::Verdict::Outcome;

void PrintVerdict(const run::Verdict& verdict, size_t width) {
  fmt::print("{:<{}}  ", verdict.model, width);
  if (verdict.outcome == VerdictOutcome::kEqual) {
    fmt::print("equal: {}\n", Counted(verdict.rows, "row"));
  } else if (verdict.outcome == VerdictOutcome::kDiffers) {
    fmt::print("differs: {} missing and {} extra; {}\n", Counted(verdict.missing, "row"),
               FormatCount(verdict.extra), verdict.detail);
  } else {
    fmt::print("{}: {}\n",
               verdict.outcome == VerdictOutcome::kFailed ? "failed" : "cannot be recomputed",
               verdict.detail);
  }
  for (const std::string& row : verdict.missing_rows) {
    fmt::print("  missing  {}\n", row);
  }
  for (const std::string& row : verdict.extra_rows) {
    fmt::print("  extra    {}\n", row);
  }
  std::fflush(stdout);
}

}  // namespace

ExitCode Verify(const std::vector<std::string>& selectors, bool is_strict,
                const CommonOptions& common) {
  const auto workspace = OpenWorkspace(common);
  const run::Pipeline& pipeline = workspace->pipeline();
  std::vector<const run::Step*> steps;
  size_t width = 0;
  for (const size_t index : workspace->CheckedGraph().Select(selectors)) {
    if (const run::Step& step = pipeline.steps()[index]; !step.is_view()) {
      steps.push_back(&step);
      width = std::max(width, step.model.DisplayName().size());
    }
  }
  std::vector<run::Verdict> verdicts;
  bool has_failed = false;
  for (const run::Step* step : steps) {
    std::optional<ProgressLines> lines(std::in_place);
    lines->Add(step->model.DisplayName(), workspace->session());
    const run::Verdict& verdict = verdicts.emplace_back(run::VerifyModel(*workspace, *step));
    lines.reset();
    has_failed = has_failed || (verdict.outcome != VerdictOutcome::kEqual &&
                                (is_strict || verdict.outcome != VerdictOutcome::kUnverifiable));
    if (!common.json) {
      PrintVerdict(verdict, width);
    }
  }
  if (common.json) {
    PrintJson(verdicts);
  }
  return has_failed ? ExitCode::kFailed : ExitCode::kDone;
}

}  // namespace silt::cli
