#include "run/undo.h"

#include "cli/commands.h"

namespace silt::cli {

ExitCode Rewind(const std::string& model, int64_t version, const CommonOptions& common) {
  const auto workspace = OpenWorkspace(common);
  const run::Step& step = run::StoredModel(*workspace, model);
  const int64_t committed = run::RewindModel(*workspace, step, version);
  const std::string name = step.model.DisplayName();
  if (common.json) {
    fmt::print("{}\n", ToText({{"model", name}, {"to_version", version}, {"version", committed}}));
  } else {
    fmt::print(
        "{} has the rows and the progress of version {} again, as version {}. It and its "
        "dependants "
        "go on from there with the next run.\n",
        name, version, committed);
  }
  return ExitCode::kDone;
}

}  // namespace silt::cli
