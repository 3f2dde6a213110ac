#include "run/checking/check.h"

#include "base/units.h"
#include "cli/commands.h"

namespace silt::cli {

ExitCode Check(const std::vector<std::string>& selectors, bool is_strict,
               const CommonOptions& common) {
  const auto workspace = OpenWorkspace(common, run::TableLookup::kAsk);
  const std::vector<run::Finding> findings = run::CheckProject(*workspace, selectors);
  const int64_t errors = std::ranges::count(findings, true, &run::Finding::is_error);
  const int64_t warnings = std::ssize(findings) - errors;
  Json rows = Json::array();
  for (const run::Finding& finding : findings) {
    const char* level = finding.is_error ? "error" : "warning";
    rows.push_back({{"level", level},
                    {"model", finding.model.empty() ? Json() : Json(finding.model)},
                    {"message", finding.message}});
    if (!common.json) {
      fmt::print("{}: {}{}\n", level, finding.model.empty() ? "" : finding.model + ": ",
                 finding.message);
    }
  }
  if (common.json) {
    fmt::print("{}\n", ToText(rows));
  } else if (findings.empty()) {
    fmt::print("No problems found in {}.\n",
               Counted(std::ssize(workspace->pipeline().steps()), "model"));
  }
  return errors > 0 || (is_strict && warnings > 0) ? ExitCode::kUsage : ExitCode::kDone;
}

}  // namespace silt::cli
