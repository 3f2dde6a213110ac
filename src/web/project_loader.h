#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "run/workspace.h"

namespace silt::web {

// The project, opened for one request.
struct LoadedProject {
  std::shared_ptr<run::Workspace> workspace;  // A fork that no other request has.
  project::Graph graph;
  // What is wrong with the project's files now. The workspace is then the last that had no mistake
  // or, if there has been none, has the models that could be read.
  std::optional<std::string> mistake;
  bool is_partial = false;  // Whether it is the latter.
};

// Follows edits to a project's files. Any thread may call it.
class ProjectLoader {
 public:
  // Throws UsageError if there is no project, or if its silt.yaml has a mistake.
  ProjectLoader(std::shared_ptr<storage::Storage> storage, run::WorkspaceOptions options);

  // Throws Error.
  LoadedProject Load();

 private:
  void FollowEdits();
  std::shared_ptr<run::Workspace> OpenWhatFits() const;

  std::shared_ptr<storage::Storage> storage_;
  run::WorkspaceOptions options_;
  std::mutex mutex_;
  std::string fingerprint_;  // Of the files that `newest_` was read from.
  std::shared_ptr<run::Workspace> newest_;
  std::shared_ptr<run::Workspace> last_sound_;  // Null until there has been one without a mistake.
  std::shared_ptr<run::Workspace> partial_;     // It stands in for that.
};

}  // namespace silt::web
