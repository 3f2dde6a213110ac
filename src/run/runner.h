#pragma once

#include <functional>
#include <string>
#include <vector>

#include "run/selection.h"

namespace silt::run {

// Is told how a run goes, on the run's thread.
class RunObserver {
 public:
  virtual ~RunObserver() = default;
  virtual void Planned(const std::vector<std::string>& models) = 0;
  virtual void Started(const std::string& model) = 0;
  virtual void Finished(const ModelResult& result) = 0;
};

// Runs the selected models, each after those that it reads. A failed model keeps its table and
// progress, its dependants are skipped, and the others run. Throws UsageError, before anything is
// written, if the project has a mistake.
std::vector<ModelResult> RunModels(Workspace& workspace, const RunRequest& request,
                                   RunObserver& observer);

ExitCode ExitCodeOf(const std::vector<ModelResult>& results);

}  // namespace silt::run
