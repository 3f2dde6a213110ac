#pragma once

#include <memory>
#include <optional>
#include <string>

#include "engine/engine.h"
#include "run/pipeline.h"
#include "run/run_log.h"
#include "spark/helper.h"

namespace silt::run {

struct WorkspaceOptions {
  std::string folder;  // Absolute.
  std::optional<std::string> environment;
  // Its warehouse and base folder are filled in from the project.
  engine::EngineOptions engine;
  bool loads_python = true;
  std::function<bool()> stops_loading;  // May be null.
};

// A project opened for work: its models, and an engine that knows its tables, views and run log.
// A folder without silt.yaml counts as a warehouse with no models.
class Workspace {
 public:
  Workspace(storage::Storage& storage, const WorkspaceOptions& options);

  // Throws UsageError if there is no project.
  const project::Config& config() const;
  const Pipeline& pipeline() const { return pipeline_; }
  engine::Engine& engine() { return engine_; }
  python::Models& python() { return python_; }
  spark::Helper& spark() { return spark_; }
  RunLog& run_log() { return run_log_; }
  const WorkspaceOptions& options() const { return options_; }
  // Throws UsageError if there is no project, or if it has a mistake.
  project::Graph CheckedGraph();
  // That of the newest version of the model's table. It is empty if there is none.
  table::Progress ProgressOf(const Step& step);
  // The time that --now has set, or else the real one.
  int64_t NowMicros() const;

  // The versions of other programs' tables that this run reads, so that its models agree.
  std::map<std::string, delta::SnapshotPtr> run_pins;
  std::map<std::string, sources::Warm> warm;  // By model.
  // By model, the id of the progress whose state files this process has checked or written.
  std::map<std::string, int64_t> sound_progress;

 private:
  WorkspaceOptions options_;
  std::optional<project::Config> config_;
  python::Models python_;
  Pipeline pipeline_;
  engine::Engine engine_;
  RunLog run_log_;
  spark::Helper spark_;
};

}  // namespace silt::run
