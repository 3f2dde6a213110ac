#include "run/workspace.h"

#include "base/clock.h"
#include "base/strings.h"
#include "catalogs/federation.h"
#include "delta/format.h"
#include "lake/folder_catalog.h"
#include "run/branches/overlay.h"
#include "run/branches/promotion.h"
#include "run/executing/batch_writer.h"
#include "statements/executor.h"
#include "storage/path.h"
#include "storage/pattern.h"

namespace silt::run {
namespace {

engine::DatabaseOptions DatabaseOptionsFor(const WorkspaceOptions& options,
                                           const std::optional<project::Config>& config) {
  engine::DatabaseOptions result = options.database;
  result.base_folder = options.folder;
  result.warehouse = config ? config->warehouse : options.folder;
  result.builds_indexes = !options.branch;
  return result;
}

std::optional<project::Config> LoadConfig(storage::Storage& storage,
                                          const WorkspaceOptions& options) {
  auto config =
      options.settings
          ? project::Config::Parse(*options.settings, options.folder, {}, options.warehouse)
          : project::Config::Load(storage, options.folder, options.environment, options.warehouse);
  if (config) {
    for (const auto& [name, value] : options.variables) {
      config->variables[name] = value;
    }
  }
  return config;
}

// A branch leaves the warehouse's list of tables as it is.
TableLookup LookupFor(const WorkspaceOptions& options) {
  return options.branch ? std::min(options.table_lookup, TableLookup::kAsk) : options.table_lookup;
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

struct Workspace::Models {
  explicit Models(Pipeline given) : pipeline(std::move(given)) {}

  Pipeline pipeline;
  std::mutex pins_mutex;
  std::map<std::string, lake::SnapshotPtr> run_pins;
};

struct Workspace::Shared {
  Shared(std::shared_ptr<storage::Storage> given_storage, const WorkspaceOptions& given_options)
      : real_storage(std::move(given_storage)),
        options(given_options),
        config(LoadConfig(*real_storage, options)),
        branch(config && options.branch
                   ? std::make_unique<Branch>(*real_storage, *config, *options.branch)
                   : nullptr),
        storage(branch ? MakeBranchStorage(real_storage, *branch) : real_storage),
        python(config.value_or(project::Config()), options.stops_loading),
        models(std::make_shared<Models>(config && !options.settings
                                            ? Pipeline(*storage, *config,
                                                       options.loads_python ? &python : nullptr,
                                                       LookupFor(options))
                                            : Pipeline())),
        remotes(config ? config->catalogs : project::Catalogs()),
        registrar(remotes),
        database(*storage, DatabaseOptionsFor(options, config),
                 std::bind_front(&Shared::MakeCatalog, this)),
        home(branch ? branch->folder() : database.options().warehouse),
        run_log(*storage, home),
        promotions(*storage, database.options().warehouse),
        spark(config.value_or(project::Config()), [this] { return database.is_cancelled(); }) {
    std::ranges::for_each(options.left_out_models, std::bind_front(&Pipeline::LeaveOut, &pipeline));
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
    pipeline.AddOutsideViews(std::bind_front(&Shared::FindStoredView, this));
    warehouse.reader_lookup = std::bind_front(&Shared::FindVersionsInUse, this);
    warehouse.knows_readers = config && !branch;
    warehouse.is_premature = promotions.MakePrematureTest();
    warehouse.publishes = !branch;
    warehouse.announce = std::bind_front(&Shared::Announce, this);
  }

  std::optional<std::string> FindStoredView(const engine::TableName& name) {
    return engine::Warehouse(database.warehouse()).ViewQuery(name);
  }

  // Only the tables of models are registered.
  void Announce(const lake::Snapshot& snapshot) {
    const std::string folder =
        storage::Relative(database.options().warehouse, snapshot.table()->root());
    if (const Step* step = registrar.has_catalogs() ? pipeline.Find(Split(folder, '/')) : nullptr) {
      registrar.Register(step->model.name, snapshot);
    }
  }

  std::unique_ptr<lake::Catalog> MakeCatalog(engine::Database& opened) {
    auto catalog = catalogs::Federate(
        options.make_catalog ? options.make_catalog(opened) : MakeWarehouseCatalog(opened), remotes,
        opened);
    return branch ? MakeBranchCatalog(std::move(catalog), *branch) : std::move(catalog);
  }

  engine::VersionsInUse FindVersionsInUse(const engine::Warehouse& warehouse,
                                          const lake::TablePtr& table) const {
    return {pipeline.OldestVersionInUse(warehouse, table),
            config ? Branch::OldestVersionHeld(*real_storage, *config, *table) : std::nullopt};
  }

  int64_t Now() const { return options.database.now_micros.value_or(silt::NowMicros()); }

  std::shared_ptr<storage::Storage> real_storage;
  WorkspaceOptions options;
  std::optional<project::Config> config;
  std::unique_ptr<Branch> branch;
  std::shared_ptr<storage::Storage> storage;
  python::Models python;
  std::shared_ptr<Models> models;
  Pipeline& pipeline = models->pipeline;
  catalogs::Remotes remotes;
  catalogs::Registrar registrar;
  engine::Database database;
  std::string home;
  RunLog run_log;
  PromotionLog promotions;
  spark::Helper spark;
};

Workspace::Workspace(std::shared_ptr<Shared> shared)
    : shared_(std::move(shared)), models_(shared_->models), session_(shared_->database) {}

Workspace::Workspace(std::shared_ptr<storage::Storage> storage, const WorkspaceOptions& options)
    : Workspace(std::make_shared<Shared>(std::move(storage), options)) {
  if (options.environment || options.branch) {
    config();
  }
  if (!options.branch) {
    FinishPromotions(*this);
    return;
  }
  if (!promotions().Pending().empty()) {
    WorkspaceOptions plain = options;
    plain.branch.reset();
    const Workspace finisher(shared_->real_storage, plain);
    *branch() = Branch(*shared_->real_storage, config(), *options.branch);
  }
  if (!options.may_start_branch) {
    branch()->Require();
  }
}

std::unique_ptr<Workspace> Workspace::Fork() const {
  return std::unique_ptr<Workspace>(new Workspace(shared_));
}

const Pipeline& Workspace::pipeline() const {
  return models_->pipeline;
}

std::shared_ptr<void> Workspace::UsePipeline(Pipeline pipeline) {
  session_.warehouse().Refresh();
  pipeline.AddOutsideViews(std::bind_front(&engine::Warehouse::ViewQuery, &session_.warehouse()));
  models_ = std::make_shared<Models>(std::move(pipeline));
  versions_pinned_.clear();
  return {nullptr, [this](void* /*nothing*/) { models_ = shared_->models; }};
}

std::vector<std::shared_ptr<void>> Workspace::PinOutsideViews() {
  std::vector<std::shared_ptr<void>> pins;
  for (const auto& [name, query] : pipeline().outside_views()) {
    if (query) {
      pins.push_back(session_.warehouse().Shadow(name, *query));
    }
  }
  return pins;
}

bool Workspace::HasOutdatedViews() const {
  return std::ranges::any_of(pipeline().outside_views(), [&](const auto& known) {
    return shared_->FindStoredView(known.first) != known.second;
  });
}

python::Models& Workspace::python() {
  return shared_->python;
}

spark::Helper& Workspace::spark() {
  return shared_->spark;
}

catalogs::Registrar& Workspace::registrar() {
  return shared_->registrar;
}

RunLog& Workspace::run_log() {
  return shared_->run_log;
}

const WorkspaceOptions& Workspace::options() const {
  return shared_->options;
}

Branch* Workspace::branch() const {
  return shared_->branch.get();
}

void Workspace::RemoveExpiredBranches() const {
  Branch::RemoveExpired(*shared_->real_storage, config());
}

const PromotionLog& Workspace::promotions() const {
  return shared_->promotions;
}

const std::string& Workspace::home() const {
  return shared_->home;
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
  if (const std::scoped_lock lock(models_->pins_mutex); models_->run_pins.contains(key)) {
    snapshot = models_->run_pins.at(key);
  }
  if (!snapshot) {
    snapshot = session_.warehouse().Require(name);
    const std::scoped_lock lock(models_->pins_mutex);
    snapshot = models_->run_pins.try_emplace(key, snapshot).first->second;
  }
  session_.warehouse().Pin(snapshot);
  versions_pinned_[key] = snapshot->version();
}

void Workspace::ForgetRunPins() {
  const std::scoped_lock lock(models_->pins_mutex);
  models_->run_pins.clear();
}

}  // namespace silt::run
