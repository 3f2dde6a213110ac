#include "run/journal.h"

#include "base/clock.h"
#include "base/log.h"

namespace silt::run {

void Journal::Begin() {
  run_id_.clear();
  results_.clear();
  lines_.clear();
}

void Journal::Add(const ModelResult& result) {
  results_.push_back(result);
  lines_.emplace_back(result.ToJson())["logged_at"] = NowMicros();
  is_behind_ = is_behind_ || result.status != Status::kUnchanged;
}

void Journal::Mark(const ModelResult& current) {
  run_id_ = current.run_id;
  Store(&current);
}

void Journal::End() {
  if (!results_.empty()) {
    run_id_ = results_[0].run_id;
  }
  if (is_begun()) {
    Store(nullptr);
  }
}

void Journal::Store(const ModelResult* current) {
  is_behind_ = false;
  if (current != nullptr) {
    Json& line = lines_.emplace_back(current->ToJson());
    line.update({{"status", NameOf(Status::kFailed)},
                 {"logged_at", NowMicros()},
                 {"holder", holder_.empty() ? run_id_ : holder_},
                 {"error",
                  "the run was killed, or its machine went down. The next run takes up what was "
                  "not committed."}});
  }
  try {
    if (current != nullptr && holder_.empty()) {
      hold_ = log_.Hold(run_id_);
      holder_ = run_id_;
    }
    log_.Save(run_id_, lines_);
  } catch (const storage::StorageError& error) {
    if (current == nullptr) {
      Warn(fmt::format("silt.runs will lack this run: {}", error.what()));
    }
  }
  lines_.resize(results_.size());
}

}  // namespace silt::run
