#include "run/workspace.h"

#include "base/clock.h"
#include "run/batch_writer.h"
#include "statements/session.h"

namespace silt::run {
namespace {

engine::EngineOptions EngineOptionsFor(const WorkspaceOptions& options,
                                       const std::optional<project::Config>& config) {
  engine::EngineOptions result = options.engine;
  result.base_folder = options.folder;
  result.warehouse = config ? config->warehouse : options.folder;
  return result;
}

}  // namespace

Workspace::Workspace(storage::Storage& storage, const WorkspaceOptions& options)
    : options_(options),
      config_(project::Config::Load(storage, options.folder, options.environment)),
      python_(config_.value_or(project::Config()), options.stops_loading),
      pipeline_(config_ ? Pipeline(storage, *config_, options.loads_python ? &python_ : nullptr)
                        : Pipeline()),
      engine_(storage, EngineOptionsFor(options, config_)),
      run_log_(storage, engine_.warehouse().root()),
      spark_(config_.value_or(project::Config()), [this] { return engine_.is_cancelled(); }) {
  if (options.environment) {
    config();
  }
  statements::DefineFunctions(engine_);
  for (const auto& [name, macro] : pipeline_.library().macros) {
    engine_.DefineMacro(name, macro.statement);
  }
  engine::Warehouse& warehouse = engine_.warehouse();
  warehouse.DefineView({"silt", "runs"}, [this] { return run_log_.Query(); });
  for (const Step& step : pipeline_.steps()) {
    if (step.is_view()) {
      warehouse.DefineView(step.model.name, [this, &step] {
        return WithDeclaredColumns(
            step.model, project::ExpandBatchMacros(step.model.query, step.model.Bind(NowMicros())));
      });
    } else {
      warehouse.Expect(step.model.name);
    }
  }
  warehouse.SetReaderLookup([this](const delta::Log& log) {
    return pipeline_.OldestVersionInUse(engine_.warehouse(), log);
  });
}

const project::Config& Workspace::config() const {
  if (!config_) {
    throw UsageError(
        "there is no {} in {}. Change to a project's folder, name one with --project, or "
        "start one with silt init.",
        project::kConfigName, options_.folder);
  }
  return *config_;
}

project::Graph Workspace::CheckedGraph() {
  const std::vector<project::AlertTarget>& alerts = config().alerts;
  project::Graph graph = pipeline_.Check(engine_.warehouse());
  for (const project::AlertTarget& target : alerts) {
    try {
      graph.Select(target.selectors);
    } catch (const UsageError& error) {
      project::Place{project::kConfigName, target.line}.Fail(error.what());
    }
  }
  return graph;
}

table::Progress Workspace::ProgressOf(const Step& step) {
  const delta::Log log = engine_.warehouse().LogOf(step.model.name);
  const auto version = log.ListTail().LatestVersion();
  return version ? table::ReadProgress(log, *version).value_or(table::Progress())
                 : table::Progress();
}

int64_t Workspace::NowMicros() const {
  return options_.engine.now_micros.value_or(silt::NowMicros());
}

}  // namespace silt::run
