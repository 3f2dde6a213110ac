#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "monitor/status.h"

namespace silt::web {

// A project that follows edits to its files, for any thread to ask. All calls throw Error.
class LiveProject {
 public:
  LiveProject(std::shared_ptr<storage::Storage> storage, const run::WorkspaceOptions& options);

  Json Overview();
  // Null if there is no such model.
  Json Model(const std::string& name);
  std::string Metrics();

 private:
  using Clock = std::chrono::steady_clock;

  class Reloaded {
   public:
    Reloaded(std::shared_ptr<storage::Storage> storage, run::WorkspaceOptions options)
        : storage_(std::move(storage)), options_(std::move(options)) {}
    run::Workspace& Get();

   private:
    std::shared_ptr<storage::Storage> storage_;
    run::WorkspaceOptions options_;
    std::string fingerprint_;
    std::unique_ptr<run::Workspace> workspace_;
  };

  // Asks for backlogs that are up to date, and waits a little for them.
  void AwaitBacklogs(Clock::duration most);
  std::vector<monitor::ModelStatus> Status(run::Workspace& workspace);
  // Sources may take long to answer, so they are asked on a thread of their own.
  void KeepProbing(const std::stop_token& ended);

  std::mutex project_mutex_;
  Reloaded project_;
  Reloaded probed_;
  std::mutex probe_mutex_;
  std::condition_variable_any probe_changed_;
  bool wants_probe_ = false;
  Clock::time_point probed_until_;  // Until when the backlogs count as up to date.
  std::map<std::string, monitor::Backlog> backlogs_;
  std::jthread prober_;
};

}  // namespace silt::web
