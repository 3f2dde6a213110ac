#pragma once

#include <memory>

#include "run/log/journal.h"
#include "run/planning/quiet_marks.h"

namespace silt::run {

// One model's part in a run, which is taken on a thread of its own.
class Turn {
 public:
  // `marks` and `journal` must outlive it. `has_changed_input` says whether this run has changed a
  // model above it.
  Turn(const Workspace& workspace, const Step& step, RunOptions options, bool has_changed_input,
       QuietMarks& marks, Journal& journal);

  // Brings the model up to date. A failure goes into the result.
  void Take() noexcept;

  // Its progress may be asked for at any time.
  const engine::Session& session() const { return workspace_->session(); }
  // Only before Take, or after it.
  const ModelResult& result() const { return result_; }

 private:
  void Work();

  std::unique_ptr<Workspace> workspace_;
  const Step& step_;
  RunOptions options_;
  bool has_changed_input_;
  QuietMarks& marks_;
  Journal& journal_;
  ModelResult result_;
};

}  // namespace silt::run
