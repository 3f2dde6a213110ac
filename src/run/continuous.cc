#include "run/continuous.h"

#include <algorithm>

namespace silt::run {

ContinuousRun::ContinuousRun(Workspace& workspace, const RunRequest& request, RunObserver& observer,
                             std::chrono::milliseconds pause)
    : workspace_(workspace),
      runner_(workspace, request, observer),
      pause_(pause),
      watcher_(workspace.engine().warehouse().root()) {}

// A source that takes long to fail rests longer, since the other models wait while it is tried.
void ContinuousRun::UpdateRest(const ModelResult& result) {
  using namespace std::chrono_literals;
  if (result.exit_code == ExitCode::kDone) {
    rests_.erase(result.model);
    return;
  }
  const auto took = std::chrono::duration_cast<Clock::duration>(result.seconds * 1s);
  Rest& rest = rests_[result.model];
  rest.length = std::clamp<Clock::duration>(std::max(2 * rest.length, 4 * took), 1s, 60s);
  rest.until = Clock::now() + rest.length;
}

void ContinuousRun::Run() {
  std::vector<std::string> folders;
  for (const Selected& selected : runner_.selected()) {
    const Step& step = workspace_.pipeline().steps()[selected.index];
    if (const auto folder =
            step.source ? step.source->WatchedFolder(workspace_.engine()) : std::nullopt) {
      folders.push_back(*folder);
    }
  }
  for (Round round{.is_stopping = is_stopping_}; !is_stopping_; round.is_first = false) {
    for (const std::string& folder : folders) {
      watcher_.Watch(folder);
    }
    const Clock::time_point start = Clock::now();
    round.resting.clear();
    for (const auto& [model, rest] : rests_) {
      if (rest.until > start) {
        round.resting.insert(model);
      }
    }
    const std::vector<ModelResult> results = runner_.Run(&round);
    for (const ModelResult& result : results) {
      UpdateRest(result);
      turns_ += result.has_committed || result.status == Status::kFailed ? 1 : 0;
    }
    // DuckDB's queues of freed buffers grow by tens of kilobytes for each batch.
    if (constexpr int kTurnsPerStart = 500; turns_ >= kTurnsPerStart && !is_stopping_) {
      turns_ = 0;
      workspace_.engine().Restart();
    }
    if (std::ranges::none_of(results, &ModelResult::has_more)) {
      // Looking for work takes at most a fifth of the time, and work delays the next look no
      // further.
      const auto took = std::chrono::ceil<std::chrono::milliseconds>(Clock::now() - start);
      const bool has_worked = std::ranges::any_of(results, &ModelResult::has_committed);
      watcher_.Wait(has_worked ? pause_ - took : std::max(pause_, 4 * took));
    }
  }
}

void ContinuousRun::Stop() {
  is_stopping_ = true;
  watcher_.Wake();
}

}  // namespace silt::run
