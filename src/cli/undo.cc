#include "run/executing/undo.h"

#include "base/strings.h"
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
        "dependants go on from there with the next run.\n",
        name, version, committed);
  }
  return ExitCode::kDone;
}

ExitCode Drop(const std::string& model, bool is_confirmed, const CommonOptions& common) {
  const auto workspace = OpenWorkspace(common);
  const run::Step* step =
      run::IsDeletedModel(*workspace, model) ? nullptr : &run::StoredModel(*workspace, model);
  const std::string name = step != nullptr ? step->model.DisplayName() : model;
  if (!is_confirmed) {
    Confirm(fmt::format("delete {} with all of its rows and history", name));
  }
  const std::vector<std::string> dropped =
      run::DropModel(*workspace, step != nullptr ? step->model.name : Split(model, '.'));
  if (common.json) {
    fmt::print("{}\n", ToText({{"model", name}, {"dropped", dropped}}));
  } else {
    fmt::print("Dropped {}.{}\n", dropped.empty() ? "nothing" : Join(dropped, ", "),
               step == nullptr ? ""
                               : fmt::format(" The next run builds {} again, unless you delete {}.",
                                             name, step->model.place.file));
  }
  return ExitCode::kDone;
}

}  // namespace silt::cli
