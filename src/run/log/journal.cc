#include "run/log/journal.h"

#include "base/clock.h"
#include "base/log.h"

namespace silt::run {

std::string Journal::run_id() const {
  const std::scoped_lock lock(mutex_);
  return run_id_;
}

bool Journal::is_begun() const {
  const std::scoped_lock lock(mutex_);
  return is_begun_;
}

bool Journal::is_behind() const {
  const std::scoped_lock lock(mutex_);
  return is_behind_;
}

void Journal::Mark(const ModelResult& current) {
  Json line = current.ToJson();
  line.update({{"status", NameOf(Status::kFailed)},
               {"logged_at", NowMicros()},
               {"error",
                "the run was killed, or its machine went down. The next run takes up what was "
                "not committed."}});
  std::unique_lock lock(mutex_);
  under_way_[current.model] = std::move(line);
  const int64_t mark = ++marks_;
  lock.unlock();
  const std::scoped_lock storing(storing_);
  lock.lock();
  if (marks_stored_ < mark) {
    Store(lock, false);
  }
}

void Journal::MarkOnce(const ModelResult& current) {
  if (const std::scoped_lock lock(mutex_); under_way_.contains(current.model)) {
    return;
  }
  Mark(current);
}

void Journal::Finish(const ModelResult& result, bool is_news) {
  const std::scoped_lock lock(mutex_);
  under_way_.erase(result.model);
  if (is_news) {
    results_.push_back(result);
    Json line = result.ToJson();
    line["logged_at"] = NowMicros();
    lines_.append(ToText(line)).append("\n");
    is_behind_ = is_behind_ || result.status != Status::kUnchanged;
  }
}

void Journal::Begin() {
  const std::scoped_lock storing(storing_);
  const std::scoped_lock lock(mutex_);
  if (!is_begun_) {
    run_id_ = RunLog::NewRunId();
  }
}

std::vector<ModelResult> Journal::End() {
  const std::scoped_lock storing(storing_);
  std::unique_lock lock(mutex_);
  // A run with nothing to tell but that a model hangs goes on as the next one.
  if (results_.empty() && (!is_begun_ || !under_way_.empty())) {
    return {};
  }
  Store(lock, true);
  lines_.clear();
  is_begun_ = false;
  run_id_ = RunLog::NewRunId();
  if (!under_way_.empty()) {
    Store(lock, false);
  }
  return std::exchange(results_, {});
}

void Journal::Store(std::unique_lock<std::mutex>& lock, bool is_final) {
  const std::string holder = holder_.empty() ? run_id_ : holder_;
  std::string lines = lines_;
  if (!is_final) {
    for (auto& [model, line] : under_way_) {
      line.update({{"run_id", run_id_}, {"holder", holder}});
      lines.append(ToText(line)).append("\n");
    }
    marks_stored_ = marks_;
  }
  is_begun_ = true;
  is_behind_ = false;
  lock.unlock();
  try {
    if (!is_final && holder_.empty()) {
      hold_ = log_.Hold(holder);
      holder_ = holder;
    }
    log_.Save(run_id_, lines);
  } catch (const storage::StorageError& error) {
    if (is_final) {
      Warn(fmt::format("silt.runs will lack this run: {}", error.what()));
    }
  }
  lock.lock();
}

}  // namespace silt::run
