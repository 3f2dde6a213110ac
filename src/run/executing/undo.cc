#include "run/executing/undo.h"

#include "base/log.h"
#include "base/strings.h"
#include "run/notes.h"
#include "run/planning/agenda.h"
#include "sources/databases/abandoned_holds.h"
#include "table/first_build.h"
#include "table/quarantine.h"
#include "table/rewind.h"

namespace silt::run {

const Step& StoredModel(Workspace& workspace, const std::string& name) {
  workspace.config();
  const Pipeline& pipeline = workspace.pipeline();
  if (const engine::TableName table = Split(name, '.');
      pipeline.Find(table) == nullptr && workspace.session().warehouse().HasTable(table)) {
    throw UsageError("no model writes the table {0}. silt sql has DROP TABLE and RESTORE for it.",
                     name);
  }
  const std::vector<size_t> found = pipeline.Check(workspace.session().warehouse()).Select({name});
  if (found.size() != 1) {
    throw UsageError("{} selects {} models. Name one.", name, found.size());
  }
  const Step& step = pipeline.steps()[found[0]];
  if (step.is_view()) {
    throw UsageError("{} is a view, which stores nothing", name);
  }
  return step;
}

std::optional<std::string> WhatRebuildLoses(Workspace& workspace, const Step& step) {
  const project::KindTraits traits = step.kind->traits();
  if (traits.replaces_table() || traits.mirrors_query() ||
      !workspace.session().warehouse().HasTable(step.model.name)) {
    return std::nullopt;
  }
  if (traits.keeps_history) {
    return "its history cannot be built again";
  }
  try {
    const RunOptions options{.unfinished = RunOptions::Unfinished::kIgnore};
    const auto cause = step.source
                           ? Agenda(workspace, step, options).OpenFeed({})->WhyNotRepeatable()
                           : std::nullopt;
    return cause ? std::optional("not all rows may come back, since " + *cause) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;  // Starting over is the remedy for such errors.
  }
}

int64_t RewindModel(Workspace& workspace, const Step& step, int64_t version) {
  const auto lock = LockModel(workspace, step.model.name);
  engine::Warehouse& warehouse = workspace.session().warehouse();
  warehouse.Require(step.model.name);
  if (const auto loss = WhatRebuildLoses(workspace, step)) {
    Warn(fmt::format("{}: {}", step.model.DisplayName(), *loss));
  }
  return table::Rewind(workspace.session(), warehouse.TableNamed(step.model.name), version);
}

bool IsDeletedModel(Workspace& workspace, const std::string& name) {
  workspace.config();
  engine::Session& session = workspace.session();
  const engine::TableName table = Split(name, '.');
  if (workspace.pipeline().Find(table) != nullptr) {
    return false;
  }
  return sources::databases::HasHolds(session, name) ||
         (session.warehouse().HasTable(table) &&
          table::ProgressId(*session.warehouse().Require(table)) != 0);
}

std::vector<std::string> DropModel(Workspace& workspace, const engine::TableName& model) {
  const auto lock = LockModel(workspace, model);
  engine::Session& session = workspace.session();
  std::vector<std::string> dropped;
  for (const std::string& catalog :
       workspace.registrar().Unregister(model, *session.warehouse().TableNamed(model))) {
    dropped.push_back("its entry in the catalog " + catalog);
  }
  for (const engine::TableName& name : {table::QuarantineName(model), model}) {
    if (session.warehouse().HasTable(name)) {
      session.warehouse().Drop(name);
      dropped.push_back("the table " + Join(name, "."));
    } else if (const lake::TablePtr table = session.warehouse().TableNamed(name);
               table::HasUnfinishedFirstBuild(table)) {
      table::DiscardFirstBuild(session, table);
      dropped.push_back("the unfinished first build of " + Join(name, "."));
    }
  }
  for (const char* topic : {"ticks", "statements", "vectors"}) {
    Note(workspace, model, topic).Remove();
  }
  if (const Step* step = workspace.pipeline().Find(model); step != nullptr && step->source) {
    std::ranges::copy(step->source->Drop(session), std::back_inserter(dropped));
  }
  std::ranges::copy(sources::databases::DropHolds(session, workspace.config(), Join(model, ".")),
                    std::back_inserter(dropped));
  return dropped;
}

}  // namespace silt::run
