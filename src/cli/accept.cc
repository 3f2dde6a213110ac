#include "base/strings.h"
#include "cli/commands.h"
#include "run/planning/logic.h"

namespace silt::cli {

ExitCode Accept(const std::vector<std::string>& selectors, const CommonOptions& common) {
  const auto workspace = OpenWorkspace(common);
  std::vector<std::string> accepted;
  for (const size_t index : workspace->CheckedGraph().Select(selectors)) {
    const run::Step& step = workspace->pipeline().steps()[index];
    if (!step.is_view() && workspace->session().warehouse().HasTable(step.model.name) &&
        run::AcceptMixedLogic(*workspace, step)) {
      accepted.push_back(step.model.DisplayName());
    }
  }
  if (common.json) {
    fmt::print("{}\n", ToText({{"accepted", accepted}}));
  } else if (accepted.empty()) {
    fmt::print("There is nothing to accept: none of these models is in the state mixed.\n");
  } else {
    fmt::print("The older rows of {} stay as they are.\n", Join(accepted, ", "));
  }
  return ExitCode::kDone;
}

}  // namespace silt::cli
