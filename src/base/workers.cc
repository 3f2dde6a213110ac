#include "base/workers.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>

#include "base/clock.h"

namespace silt {
namespace {

constexpr std::chrono::milliseconds kMeasuringInterval(100);

thread_local std::atomic<bool>* works_elsewhere = nullptr;

}  // namespace

struct Workers::Job {
  std::thread thread;
  std::atomic<bool> works_elsewhere = false;
  // The owner's thread keeps these three.
  std::chrono::nanoseconds processor_time{};
  Clock::time_point active_at = Clock::now();
  Clock::duration idle_time{};
};

struct Workers::Signal {
  std::mutex mutex;
  std::condition_variable changed;
  std::vector<size_t> ended;
};

Workers::Workers(Limits limits) : limits_(limits), signal_(std::make_shared<Signal>()) {}

Workers::~Workers() {
  for (const auto& [id, job] : jobs_) {
    job->thread.join();
  }
}

bool Workers::HasRoom() const {
  const size_t busy = std::ranges::count_if(
      jobs_, [](const auto& entry) { return entry.second->idle_time < 2 * kMeasuringInterval; });
  return busy < limits_.busy && jobs_.size() < limits_.total;
}

Workers::Clock::duration Workers::IdleTime(size_t id) const {
  return jobs_.at(id)->idle_time;
}

void Workers::Start(size_t id, std::function<void()> work, std::function<void()> then) {
  const auto job = std::make_shared<Job>();
  job->thread =
      std::thread([id, job, signal = signal_, work = std::move(work), then = std::move(then)] {
        works_elsewhere = &job->works_elsewhere;
        work();
        {
          const std::scoped_lock lock(signal->mutex);
          signal->ended.push_back(id);
        }
        signal->changed.notify_one();
        if (then) {
          then();
        }
      });
  jobs_[id] = job;
}

std::vector<size_t> Workers::Collect(bool waits) {
  std::vector<size_t> ended;
  {
    std::unique_lock lock(signal_->mutex);
    signal_->changed.wait_for(lock, kMeasuringInterval,
                              [&] { return !waits || !signal_->ended.empty(); });
    ended.swap(signal_->ended);
  }
  for (const size_t id : ended) {
    jobs_.extract(id).mapped()->thread.join();
  }
  MeasureJobs();
  return ended;
}

// A job that only polls uses far less than a hundredth of the time.
void Workers::MeasureJobs() {
  const Clock::time_point now = Clock::now();
  const Clock::duration elapsed = now - measured_at_;
  if (elapsed < kMeasuringInterval) {
    return;
  }
  measured_at_ = now;
  for (const auto& [id, job] : jobs_) {
    clockid_t clock = 0;
    const bool is_alive = pthread_getcpuclockid(job->thread.native_handle(), &clock) == 0;
    const auto used = is_alive ? ProcessorTime(clock) : job->processor_time;
    const auto growth = used - std::exchange(job->processor_time, used);
    if (job->works_elsewhere.exchange(false) || !is_alive ||
        growth > std::min<Clock::duration>(elapsed, now - job->active_at) / 100) {
      job->active_at = now;
    }
    job->idle_time = now - job->active_at;
  }
}

void Workers::Abandon() {
  for (const auto& [id, job] : std::exchange(jobs_, {})) {
    job->thread.detach();
  }
  signal_ = std::make_shared<Signal>();
}

void Workers::NoteWorkElsewhere() {
  if (works_elsewhere != nullptr) {
    *works_elsewhere = true;
  }
}

}  // namespace silt
