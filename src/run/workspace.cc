#include "run/workspace.h"

#include "base/clock.h"
#include "delta/format.h"
#include "lake/folder_catalog.h"
#include "run/executing/batch_writer.h"
#include "statements/executor.h"
#include "storage/pattern.h"

namespace silt::run {
namespace {

engine::DatabaseOptions DatabaseOptionsFor(const WorkspaceOptions& options,
                                           const std::optional<project::Config>& config) {
  engine::DatabaseOptions result = options.database;
  result.base_folder = options.folder;
  result.warehouse = config ? config->warehouse : options.folder;
  return result;
}

}  // namespace

std::unique_ptr<lake::Catalog> MakeWarehouseCatalog(engine::Database& database) {
  return lake::MakeFolderCatalog(database.storage(), database.options().warehouse,
                                 lake::MakeDeltaFormat(database));
}

std::string ProjectFingerprint(storage::Storage& storage, const std::string& folder) {
  std::string fingerprint;
  for (const char* path : {project::kConfigName, "models", "macros", "audits"}) {
    fingerprint += storage::Pattern(storage, folder, path).Fingerprint([](std::string_view name) {
      return name != "__pycache__" && !name.starts_with('.');
    });
  }
  return fingerprint;
}

struct Workspace::Shared {
  Shared(std::shared_ptr<storage::Storage> given_storage, const WorkspaceOptions& given_options)
      : storage(std::move(given_storage)),
        options(given_options),
        config(project::Config::Load(*storage, options.folder, options.environment)),
        python(config.value_or(project::Config()), options.stops_loading),
        pipeline(config ? Pipeline(*storage, *config, options.loads_python ? &python : nullptr,
                                   options.table_lookup)
                        : Pipeline()),
        database(*storage, DatabaseOptionsFor(options, config),
                 options.make_catalog ? options.make_catalog : MakeWarehouseCatalog),
        run_log(*storage, database.options().warehouse),
        spark(config.value_or(project::Config()), [this] { return database.is_cancelled(); }) {
    statements::DefineFunctions(database);
    for (const auto& [name, macro] : pipeline.library().macros) {
      database.DefineMacro(name, macro.statement);
    }
    engine::SharedWarehouse& warehouse = database.warehouse();
    warehouse.DefineView({"silt", "runs"}, [this] { return run_log.Query(); });
    for (const Step& step : pipeline.steps()) {
      if (step.is_view()) {
        warehouse.DefineView(step.model.name, [this, &model = step.model] {
          return WithDeclaredColumns(model,
                                     project::ExpandBatchMacros(model.query, model.Bind(Now())));
        });
      } else {
        warehouse.expected.push_back(step.model.DisplayName());
      }
    }
    warehouse.reader_lookup = std::bind_front(&Pipeline::OldestVersionInUse, &pipeline);
  }

  int64_t Now() const { return options.database.now_micros.value_or(silt::NowMicros()); }

  std::shared_ptr<storage::Storage> storage;
  WorkspaceOptions options;
  std::optional<project::Config> config;
  python::Models python;
  Pipeline pipeline;
  engine::Database database;
  RunLog run_log;
  spark::Helper spark;
  std::mutex pins_mutex;
  std::map<std::string, lake::SnapshotPtr> run_pins;
};

Workspace::Workspace(std::shared_ptr<Shared> shared)
    : shared_(std::move(shared)), session_(shared_->database) {}

Workspace::Workspace(std::shared_ptr<storage::Storage> storage, const WorkspaceOptions& options)
    : Workspace(std::make_shared<Shared>(std::move(storage), options)) {
  if (options.environment) {
    config();
  }
}

std::unique_ptr<Workspace> Workspace::Fork() const {
  return std::unique_ptr<Workspace>(new Workspace(shared_));
}

const Pipeline& Workspace::pipeline() const {
  return shared_->pipeline;
}

python::Models& Workspace::python() {
  return shared_->python;
}

spark::Helper& Workspace::spark() {
  return shared_->spark;
}

RunLog& Workspace::run_log() {
  return shared_->run_log;
}

const WorkspaceOptions& Workspace::options() const {
  return shared_->options;
}

const project::Config& Workspace::config() const {
  if (!shared_->config) {
    throw UsageError(
        "there is no {} in {}. Change to a project's folder, name one with --project, or "
        "start one with silt init.",
        project::kConfigName, options().folder);
  }
  return *shared_->config;
}

project::Graph Workspace::CheckedGraph() {
  const std::vector<project::AlertTarget>& alerts = config().alerts;
  project::Graph graph = pipeline().Check(session_.warehouse());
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
  const lake::TablePtr table = session_.warehouse().TableNamed(step.model.name);
  const auto version = table->LatestVersion();
  return version ? table::ReadProgress(table, *version).value_or(table::Progress())
                 : table::Progress();
}

int64_t Workspace::NowMicros() const {
  return shared_->Now();
}

void Workspace::PinForRun(const engine::TableName& name) {
  const std::string key = engine::StoredName(name);
  lake::SnapshotPtr snapshot;
  if (const std::scoped_lock lock(shared_->pins_mutex); shared_->run_pins.contains(key)) {
    snapshot = shared_->run_pins.at(key);
  }
  if (!snapshot) {
    snapshot = session_.warehouse().Require(name);
    const std::scoped_lock lock(shared_->pins_mutex);
    snapshot = shared_->run_pins.try_emplace(key, snapshot).first->second;
  }
  session_.warehouse().Pin(snapshot);
  versions_pinned_[key] = snapshot->version();
}

void Workspace::ForgetRunPins() {
  const std::scoped_lock lock(shared_->pins_mutex);
  shared_->run_pins.clear();
}

}  // namespace silt::run
