#pragma once

#include <atomic>
#include <chrono>
#include <list>
#include <map>
#include <mutex>
#include <string>

#include "run/executing/runner.h"
#include "storage/watcher.h"

namespace silt::run {

// Runs the selected models in rounds: when a file arrives, and else after each pause. It follows
// edits to the project and the tables that databases gain or lose, and keeps running the last good
// one while an edit has a mistake.
class ContinuousRun {
 public:
  // Gives the observer for one version of the project.
  using ObserverMaker = std::function<std::unique_ptr<RunObserver>(Workspace&)>;

  // Throws UsageError as Runner does.
  ContinuousRun(std::shared_ptr<storage::Storage> storage, WorkspaceOptions options,
                ObserverMaker make_observer, RunRequest request, std::chrono::milliseconds pause);

  // Returns once it has been stopped.
  void Run();
  // Any thread may call these two. After the first, it starts no further batch. The second fails
  // those under way.
  void Stop();
  void Cancel();

 private:
  using Clock = std::chrono::steady_clock;

  struct Version {
    std::unique_ptr<Workspace> workspace;
    std::unique_ptr<RunObserver> observer;
    std::unique_ptr<Runner> runner;
    std::vector<std::string> watched_folders;
  };
  struct Rest {
    Clock::duration length{};
    Clock::time_point until;
  };

  void Adopt(std::unique_ptr<Workspace> workspace);
  std::string Fingerprint() const;
  void FollowEdits();
  void FollowTables();
  // Returns the names of the models that earlier versions are still running.
  std::set<std::string> WindDownEarlierVersions();
  void RunRound();
  void UpdateRest(const ModelResult& result);

  std::shared_ptr<storage::Storage> storage_;
  WorkspaceOptions options_;
  ObserverMaker make_observer_;
  RunRequest request_;
  std::chrono::milliseconds pause_;
  std::optional<storage::Watcher> watcher_;
  std::atomic<bool> is_stopping_ = false;
  Round round_{.is_stopping = is_stopping_, .wake = [this] { watcher_->Wake(); }};
  std::string fingerprint_;            // Of the files that were last opened, rightly or not.
  int turns_ = 0;                      // Since DuckDB was started.
  std::map<std::string, Rest> rests_;  // Of the models whose last try failed.
  Clock::time_point listed_at_;
  std::mutex versions_mutex_;  // Held to change the list, or to read it from another thread.
  // The last is the current one. Earlier ones stay while a model of theirs is running.
  std::list<Version> versions_;
  // For each of the current version's sets of tables, while its source is being asked. They stand
  // last, since a survey uses its version's storage until it ends.
  std::vector<sources::databases::Listing> listings_;
};

}  // namespace silt::run
