#pragma once

#include <memory>
#include <string>
#include <vector>

#include "run/run_log.h"

namespace silt::run {

// Keeps a run's rows in the run log while it goes on, so that one that is killed shows as failed.
// A failure to write is only a warning.
class Journal {
 public:
  explicit Journal(RunLog& log) : log_(log) {}

  void Begin();
  // Stores the rows so far, and this one as under way.
  void Mark(const ModelResult& current);
  void Add(const ModelResult& result);
  void End();

  const std::vector<ModelResult>& results() const { return results_; }
  bool is_begun() const { return !run_id_.empty(); }
  // Whether it has a row of note that is not stored yet.
  bool is_behind() const { return is_behind_; }

 private:
  void Store(const ModelResult* current);

  RunLog& log_;
  std::string holder_;
  std::shared_ptr<void> hold_;
  std::string run_id_;  // Once something is stored.
  std::vector<ModelResult> results_;
  std::vector<Json> lines_;
  bool is_behind_ = false;
};

}  // namespace silt::run
