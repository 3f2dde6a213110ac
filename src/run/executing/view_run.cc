#include "run/executing/view_run.h"

#include "run/executing/after_commit.h"
#include "run/executing/batch_writer.h"
#include "run/executing/quality.h"
#include "run/notes.h"
#include "run/planning/inputs.h"

namespace silt::run {
namespace {

constexpr const char* kEditedView = "the view is new or edited";

bool LooksAtRows(const Step& step) {
  return !step.model.audits.empty() || !step.model.statements.empty();
}

}  // namespace

std::optional<std::string> ViewChange(Workspace& workspace, const Step& step) {
  const Json note = Note(workspace, step.model.name, "views").Read();
  if (!note.is_object() || note.value("digest", "") != step.model.digest) {
    return kEditedView;
  }
  return LooksAtRows(step) ? Inputs(workspace, step).ChangeSince(note.value("inputs", Json()))
                           : std::nullopt;
}

void RunView(Workspace& workspace, const Step& step, bool input_changed, ModelResult& result) {
  engine::Session& session = workspace.session();
  const auto change = ViewChange(workspace, step);
  if (change || input_changed) {
    // Until it passes, every run tries again.
    const Note note(workspace, step.model.name, "views");
    note.Remove();
    session.warehouse().Refresh();
    const project::Bindings bindings = step.model.Bind(workspace.NowMicros());
    CheckDeclaredColumns(step.model,
                         session.Describe(project::ExpandBatchMacros(step.model.query, bindings)));
    const Json marks = LooksAtRows(step) ? Inputs(workspace, step).Marks() : Json();
    RunAudits(session, step, nullptr, bindings, result.violations);
    RunStatements(workspace, step, bindings);
    note.Write({{"digest", step.model.digest}, {"inputs", marks}});
  }
  result.is_full = change == kEditedView;
  result.status = result.is_full ? Status::kChanged : Status::kUnchanged;
  result.reason = result.is_full ? kEditedView : "a view stores nothing";
}

}  // namespace silt::run
