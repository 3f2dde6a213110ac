#include "run/executing/refresh.h"

#include "base/strings.h"
#include "engine/sql/quote.h"
#include "run/executing/model_run.h"
#include "run/notes.h"

namespace silt::run {

ModelResult Refresh(Workspace& workspace, const OutsideModel& view, bool starts_over) {
  const std::string shown = engine::DisplayName(view.name);
  if (workspace.session().warehouse().IsModel(view.name)) {
    throw UsageError("{} is a model of the silt project. Choose another name.", shown);
  }
  project::Library library = workspace.pipeline().library();
  library.iceberg = workspace.config().iceberg;
  for (const std::string& statement : view.macros) {
    std::string name;
    engine::QueryFacts facts = engine::AnalyzeMacro(statement, name);
    library.macros[name] = {statement, {shown}, std::move(facts)};
  }
  std::string header = fmt::format("name {}, kind MATERIALIZED_VIEW (refresh {})",
                                   engine::QuoteTable(view.name), engine::QuoteText(view.refresh));
  for (const std::string& property : view.properties) {
    header += ", " + project::EscapeMacros(property);
  }
  const auto pipeline = workspace.UsePipeline(
      {std::move(library), shown,
       fmt::format("MODEL ({}); {}", header, project::EscapeMacros(view.query))});
  workspace.CheckedGraph();
  const auto views = workspace.PinOutsideViews();
  const auto lock = LockModel(workspace, view.name);
  ModelResult result{.model = shown, .started_micros = workspace.NowMicros()};
  RunOptions options;
  if (starts_over) {
    options.rebuild_reason = "full refresh";
  }
  RunStoredModel(workspace, workspace.pipeline().steps().front(), std::move(options), result);
  return result;
}

}  // namespace silt::run
