#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "run/log/run_log.h"

namespace silt::run {

// Keeps a run's rows in the run log while it goes on, so that one that is killed shows as failed.
// A failure to write is only a warning. Any thread may call it.
class Journal {
 public:
  explicit Journal(RunLog& log) : log_(log), run_id_(RunLog::NewRunId()) {}

  std::string run_id() const;
  // Whether anything of the run is stored.
  bool is_begun() const;
  // Whether it has a row of note that is not stored yet.
  bool is_behind() const;

  // Stores the rows so far, and this one as under way. Calls that come together share one write.
  void Mark(const ModelResult& current);
  // The same, unless the model is marked already.
  void MarkOnce(const ModelResult& current);
  // The model is no longer under way. Its row is kept only if it `is_news`.
  void Finish(const ModelResult& result, bool is_news);
  // Starts the next run. Models that are still under way become a part of it.
  void Begin();
  // Stores the run's rows for good, and returns them.
  std::vector<ModelResult> End();

 private:
  // Both mutexes must be held. It lets go of the second while it writes.
  void Store(std::unique_lock<std::mutex>& lock, bool is_final);

  RunLog& log_;
  std::mutex storing_;  // Taken before the other, and held while a write is under way.
  mutable std::mutex mutex_;
  std::string run_id_;
  std::string holder_;
  std::shared_ptr<void> hold_;
  std::vector<ModelResult> results_;
  std::string lines_;                      // Those of the results.
  std::map<std::string, Json> under_way_;  // By model.
  int64_t marks_ = 0;
  int64_t marks_stored_ = 0;
  bool is_begun_ = false;
  bool is_behind_ = false;
};

}  // namespace silt::run
