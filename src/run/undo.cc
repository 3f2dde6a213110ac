#include "run/undo.h"

#include "base/log.h"
#include "run/agenda.h"
#include "run/notes.h"
#include "table/rewind.h"

namespace silt::run {

const Step& StoredModel(Workspace& workspace, const std::string& name) {
  workspace.config();
  const Pipeline& pipeline = workspace.pipeline();
  const std::vector<size_t> found = pipeline.Check(workspace.engine().warehouse()).Select({name});
  if (found.size() != 1) {
    throw UsageError("{} selects {} models. Name one.", name, found.size());
  }
  const Step& step = pipeline.steps()[found[0]];
  if (step.is_view()) {
    throw UsageError("{} is a view, which stores nothing", name);
  }
  return step;
}

int64_t RewindModel(Workspace& workspace, const Step& step, int64_t version) {
  engine::Engine& engine = workspace.engine();
  const auto lock = LockModel(workspace, step);
  const delta::Log log = engine.warehouse().Require(step.model.name)->log();
  const Orders orders;
  try {
    if (const auto cause = Agenda(workspace, step, orders).OpenFeed({})->WhyNotRepeatable()) {
      Warn(fmt::format("the next run may not bring back all that is rewound: {}", *cause));
    }
  } catch (const Error& error) {
    Warn(fmt::format("the model's source could not be looked at: {}", error.what()));
  }
  return table::Rewind(engine, log, version);
}

}  // namespace silt::run
