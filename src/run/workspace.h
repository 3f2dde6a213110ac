#pragma once

#include <memory>
#include <optional>
#include <string>

#include "catalogs/registrar.h"
#include "engine/session.h"
#include "run/branches/branch.h"
#include "run/branches/promotion_log.h"
#include "run/log/run_log.h"
#include "run/pipeline.h"
#include "spark/helper.h"

namespace silt::run {

struct WorkspaceOptions {
  std::string folder;  // Absolute.
  std::optional<std::string> environment;
  // Stands in for the folder's silt.yaml. The project then has no models or macros.
  std::optional<std::string> settings;
  // Its warehouse and base folder are filled in from the project.
  engine::DatabaseOptions database;
  bool loads_python = true;
  TableLookup table_lookup = TableLookup::kLastKnown;
  std::function<bool()> stops_loading;  // May be null.
  // If it is null, the catalog is that of the warehouse's folder.
  engine::Database::CatalogMaker make_catalog;
  // The branch to lay over the warehouse. It must exist, unless the command may start it.
  std::optional<std::string> branch;
  bool may_start_branch = false;

  // For unit tests: another warehouse, variables in place of the project's, and models to leave
  // out.
  std::optional<std::string> warehouse;
  std::map<std::string, project::Setting> variables;
  std::vector<engine::TableName> left_out_models;
};

// The catalog of Delta tables in the folders of the database's warehouse.
std::unique_ptr<lake::Catalog> MakeWarehouseCatalog(engine::Database& database);

// Changes whenever a file that defines the project in this folder does.
std::string ProjectFingerprint(storage::Storage& storage, const std::string& folder);

// A project opened for work: its models, and a session that knows its tables, views and run log. A
// folder without silt.yaml counts as a warehouse with no models. One thread at a time may call it.
class Workspace {
 public:
  Workspace(std::shared_ptr<storage::Storage> storage, const WorkspaceOptions& options);

  // The same open project with a new session, for another thread. Either may outlive the other.
  std::unique_ptr<Workspace> Fork() const;

  engine::Session& session() { return session_; }
  // Throws UsageError if there is no project.
  const project::Config& config() const;
  const Pipeline& pipeline() const;
  // Has this workspace, and no other fork, take these models for the project's, for as long as the
  // result lives.
  [[nodiscard]] std::shared_ptr<void> UsePipeline(Pipeline pipeline);
  // Has the session read stored views as the pipeline knows them, for as long as the result lives.
  [[nodiscard]] std::vector<std::shared_ptr<void>> PinOutsideViews();
  // Whether a stored view that the models read has been made, replaced or dropped since.
  bool HasOutdatedViews() const;
  python::Models& python();
  spark::Helper& spark();
  catalogs::Registrar& registrar();
  RunLog& run_log();
  const WorkspaceOptions& options() const;
  // Null unless the options name one.
  Branch* branch() const;
  void RemoveExpiredBranches() const;
  const PromotionLog& promotions() const;
  // The folder whose _silt has the run log, the notes and the locks: the branch's, or else the
  // warehouse's.
  const std::string& home() const;

  // Throws UsageError if there is no project, or if it has a mistake.
  project::Graph CheckedGraph();
  // That of the newest version of the model's table. It is empty if there is none.
  table::Progress ProgressOf(const Step& step);
  // The time that --now has set, or else the real one.
  int64_t NowMicros() const;

  // Pins another program's table at the version at which this run first read it, in whichever fork,
  // so that the run's models agree.
  void PinForRun(const engine::TableName& name);
  // The versions that PinForRun has given this session, by engine::StoredName.
  const std::map<std::string, int64_t>& versions_pinned() const { return versions_pinned_; }
  // From now on, all forks read those tables anew.
  void ForgetRunPins();

 private:
  struct Shared;
  struct Models;
  explicit Workspace(std::shared_ptr<Shared> shared);

  std::shared_ptr<Shared> shared_;
  std::shared_ptr<Models> models_;
  engine::Session session_;
  std::map<std::string, int64_t> versions_pinned_;
};

}  // namespace silt::run
