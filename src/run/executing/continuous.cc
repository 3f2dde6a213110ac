#include "run/executing/continuous.h"

#include <algorithm>
#include <thread>

#include "base/log.h"
#include "run/checking/check.h"

namespace silt::run {

using namespace std::chrono_literals;

namespace {

// A model that was at fault before the edit must not keep the others from being edited.
void RefuseNewMistakes(Workspace& edited, Workspace& running,
                       const std::vector<std::string>& selectors) {
  std::vector<Finding> mistakes = CheckProject(edited, selectors);
  std::erase_if(mistakes, std::not_fn(&Finding::is_error));
  if (mistakes.empty()) {
    return;
  }
  for (const Finding& old : CheckProject(running, selectors)) {
    std::erase_if(mistakes, [&](const Finding& f) { return old.is_error && f.model == old.model; });
  }
  if (!mistakes.empty()) {
    throw UsageError("{}: {}", mistakes[0].model, mistakes[0].message);
  }
}

}  // namespace

ContinuousRun::ContinuousRun(std::shared_ptr<storage::Storage> storage, WorkspaceOptions options,
                             ObserverMaker make_observer, RunRequest request,
                             std::chrono::milliseconds pause)
    : storage_(std::move(storage)),
      options_(std::move(options)),
      make_observer_(std::move(make_observer)),
      request_(std::move(request)),
      pause_(pause),
      fingerprint_(Fingerprint()) {
  Adopt(std::make_unique<Workspace>(storage_, options_));
  watcher_.emplace(versions_.back().workspace->session().warehouse().root());
}

std::string ContinuousRun::Fingerprint() const {
  return ProjectFingerprint(*storage_, options_.folder);
}

void ContinuousRun::Adopt(std::unique_ptr<Workspace> workspace) {
  Version version;
  version.workspace = std::move(workspace);
  version.observer = make_observer_(*version.workspace);
  version.runner = std::make_unique<Runner>(*version.workspace, request_, *version.observer);
  for (const Selected& selected : version.runner->selected()) {
    const Step& step = version.workspace->pipeline().steps()[selected.index];
    if (const auto folder =
            step.source ? step.source->WatchedFolder(version.workspace->session()) : std::nullopt) {
      version.watched_folders.push_back(*folder);
    }
  }
  rests_.clear();
  listings_.assign(version.workspace->pipeline().table_sets().size(), {});
  const std::scoped_lock lock(versions_mutex_);
  versions_.push_back(std::move(version));
}

// An edit is taken only once the files have stayed the same for a moment, since a file that is half
// written, or a checkout that is half done, may well be a project without a mistake.
void ContinuousRun::FollowEdits() {
  try {
    const std::string edited = Fingerprint();
    if (edited == fingerprint_ && !versions_.back().workspace->HasOutdatedViews()) {
      return;
    }
    std::this_thread::sleep_for(300ms);
    if (Fingerprint() != edited) {
      return;
    }
    fingerprint_ = edited;
    auto workspace = std::make_unique<Workspace>(storage_, options_);
    Select(*workspace, workspace->CheckedGraph(), request_);
    RefuseNewMistakes(*workspace, *versions_.back().workspace, request_.selectors);
    if (Fingerprint() == edited) {
      Adopt(std::move(workspace));
      Log("info", "the project was edited, and runs as it is now");
    }
  } catch (const Error& mistake) {
    Log("error",
        fmt::format("{}\nThe project runs on as it was before this edit.", mistake.what()));
  }
}

// No round waits for the answers. A database that cannot be asked shows in its models' results.
void ContinuousRun::FollowTables() {
  const std::vector<ExpandedSet>& sets = versions_.back().workspace->pipeline().table_sets();
  const bool is_due = Clock::now() - listed_at_ >= 2s;
  listed_at_ = is_due ? Clock::now() : listed_at_;
  for (size_t i = 0; i < sets.size(); ++i) {
    if (!listings_[i].valid()) {
      listings_[i] = is_due ? sets[i].StartListing() : listings_[i];
    } else if (listings_[i].wait_for(0s) == std::future_status::ready) {
      try {
        if (sets[i].IsOutdatedBy(std::exchange(listings_[i], {}).get())) {
          Adopt(std::make_unique<Workspace>(storage_, options_));
          return;
        }
      } catch (const Error&) {
        continue;
      }
    }
  }
}

std::set<std::string> ContinuousRun::WindDownEarlierVersions() {
  std::set<std::string> all;
  for (auto version = versions_.begin(); std::next(version) != versions_.end();) {
    const std::set<std::string> running = version->runner->WindDown();
    all.insert(running.begin(), running.end());
    const std::scoped_lock lock(versions_mutex_);
    version = running.empty() ? versions_.erase(version) : std::next(version);
  }
  return all;
}

// A source that takes long to fail rests longer, so that it is not always being waited for.
void ContinuousRun::UpdateRest(const ModelResult& result) {
  if (result.exit_code == ExitCode::kDone) {
    rests_.erase(result.model);
    return;
  }
  const auto took = std::chrono::duration_cast<Clock::duration>(result.seconds * 1s);
  Rest& rest = rests_[result.model];
  rest.length = std::clamp<Clock::duration>(std::max(2 * rest.length, 4 * took), 1s, 60s);
  rest.until = Clock::now() + rest.length;
}

void ContinuousRun::RunRound() {
  const Version& current = versions_.back();
  for (const std::string& folder : current.watched_folders) {
    watcher_->Watch(folder);
  }
  const Clock::time_point start = Clock::now();
  round_.resting = WindDownEarlierVersions();
  for (const auto& [model, rest] : rests_) {
    if (rest.until > start) {
      round_.resting.insert(model);
    }
  }
  const std::vector<ModelResult> results = current.runner->Run(&round_);
  for (const ModelResult& result : results) {
    UpdateRest(result);
    turns_ += result.has_committed() || result.status == Status::kFailed ? 1 : 0;
  }
  // DuckDB's queues of freed buffers grow by tens of kilobytes for each batch.
  if (constexpr int kTurnsPerStart = 500; turns_ >= kTurnsPerStart && !is_stopping_) {
    turns_ = 0;
    engine::Database& database = current.workspace->session().database();
    database.Restart();
    database.Open();
  }
  if (std::ranges::none_of(results, &ModelResult::has_more) && !is_stopping_) {
    // Looking for work takes at most a fifth of the time, and work delays the next look no further.
    const auto took = std::chrono::ceil<std::chrono::milliseconds>(Clock::now() - start);
    const bool has_worked =
        std::ranges::any_of(results, &ModelResult::has_committed) || current.runner->is_running();
    watcher_->Wait(has_worked ? pause_ - took : std::max(pause_, 4 * took));
  }
}

void ContinuousRun::Run() {
  while (!is_stopping_) {
    RunRound();
    FollowEdits();
    FollowTables();
  }
  // A round that is stopping starts nothing, and waits for what is under way.
  for (const Version& version : versions_) {
    if (version.runner->is_running()) {
      version.runner->Run(&round_);
    }
  }
  // The process should not exit under a thread that is using a client library.
  for (const sources::databases::Listing& listing : listings_) {
    if (listing.valid()) {
      listing.wait_for(1s);
    }
  }
}

void ContinuousRun::Stop() {
  is_stopping_ = true;
  watcher_->Wake();
}

void ContinuousRun::Cancel() {
  const std::scoped_lock lock(versions_mutex_);
  for (const Version& version : versions_) {
    version.workspace->session().database().Cancel();
  }
}

}  // namespace silt::run
