#include "web/project_loader.h"

namespace silt::web {
namespace {

project::Graph UncheckedGraph(const run::Workspace& workspace) {
  std::vector<project::Graph::Node> nodes;
  for (const run::Step& step : workspace.pipeline().steps()) {
    nodes.push_back({&step.model, step.Inputs()});
  }
  return project::Graph(std::move(nodes));
}

}  // namespace

ProjectLoader::ProjectLoader(std::shared_ptr<storage::Storage> storage,
                             run::WorkspaceOptions options)
    : storage_(std::move(storage)), options_(std::move(options)) {
  FollowEdits();
}

void ProjectLoader::FollowEdits() {
  const std::string fingerprint = run::ProjectFingerprint(*storage_, options_.folder);
  if (!newest_ || fingerprint != fingerprint_ || newest_->HasOutdatedViews() ||
      (newest_->branch() != nullptr && newest_->branch()->IsOutdated()) ||
      std::ranges::any_of(newest_->pipeline().table_sets(), &run::ExpandedSet::IsOutdated)) {
    auto workspace = std::make_shared<run::Workspace>(storage_, options_);
    workspace->config();
    newest_ = std::move(workspace);
    fingerprint_ = fingerprint;
    partial_ = nullptr;
  }
}

// The pipeline lacks the files that cannot be parsed. This also leaves out each model that would
// close a cycle, or whose name clashes with another's.
std::shared_ptr<run::Workspace> ProjectLoader::OpenWhatFits() const {
  run::WorkspaceOptions options = options_;
  std::vector<project::Graph::Node> nodes;
  for (const run::Step& step : newest_->pipeline().steps()) {
    nodes.push_back({&step.model, step.Inputs()});
    try {
      const project::Graph trial(nodes);
    } catch (const UsageError&) {
      nodes.pop_back();
      options.left_out_models.push_back(step.model.name);
    }
  }
  return options.left_out_models.empty() ? newest_
                                         : std::make_shared<run::Workspace>(storage_, options);
}

LoadedProject ProjectLoader::Load() {
  const std::scoped_lock lock(mutex_);
  try {
    FollowEdits();
    std::shared_ptr<run::Workspace> fork = newest_->Fork();
    project::Graph graph = fork->CheckedGraph();
    last_sound_ = newest_;
    return {std::move(fork), std::move(graph)};
  } catch (const UsageError& mistake) {
    if (!last_sound_ && !partial_) {
      partial_ = OpenWhatFits();
    }
    std::shared_ptr<run::Workspace> fork = (last_sound_ ? last_sound_ : partial_)->Fork();
    project::Graph graph = UncheckedGraph(*fork);
    return {std::move(fork), std::move(graph), mistake.what(), !last_sound_};
  }
}

}  // namespace silt::web
