#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "run/planning/run_options.h"
#include "run/workspace.h"

namespace silt::run {

// In an object store, finding out that a model has nothing to do takes a dozen requests. So one
// note says, for each model, how its inputs and its table looked when it was last done. While they
// look the same, a listing of each tells that it is still done. Losing the note only costs
// requests. Models on different threads may call it, each with its own workspace.
class QuietMarks {
 public:
  explicit QuietMarks(Workspace& workspace);

  // What a model's inputs and table looked like before it ran.
  struct Sighting {
    bool is_quiet = false;  // Whether it has nothing to do.
    std::optional<std::string> inputs_digest;
    Json own_head;
    std::map<std::string, Json> input_heads;
  };

  // Forgets what it has seen of the tables.
  void BeginRun();
  // If the model is quiet, `result` says so.
  Sighting Look(Workspace& workspace, const Step& step, const RunOptions& options,
                ModelResult& result);
  // The model has run without failing.
  void Record(Workspace& workspace, const Step& step, Sighting sighting, const ModelResult& result);
  // Returns whether there has been work, or no such answer for a day.
  bool EndRun();

 private:
  std::optional<std::string> DigestInputs(Workspace& workspace, const Step& step,
                                          Sighting& sighting);
  // The version and stamp of its newest commit, or null if there is no table.
  Json Head(Workspace& workspace, const engine::TableName& name);
  // The mutex must be held for these two.
  void ForgetHeads(const Step& step);
  void Store();

  storage::Storage& storage_;
  bool is_used_;
  std::string path_;
  std::mutex mutex_;
  Json note_;
  Json stored_;
  bool has_worked_ = false;
  std::map<std::string, Json> heads_;
};

}  // namespace silt::run
