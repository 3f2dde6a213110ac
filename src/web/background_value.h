#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>

namespace silt::web {

// A value that may take long to work out. That is done on a thread of its own, and only while
// somebody asks. Any thread may call it.
template <typename Value>
class BackgroundValue {
 public:
  using Clock = std::chrono::steady_clock;
  // If it throws, the value becomes empty.
  using Job = std::function<Value(const std::stop_token&)>;

  BackgroundValue() : worker_(std::bind_front(&BackgroundValue::Work, this)) {}

  // Starts the job, unless the value is up to date or another job is under way.
  void Refresh(Job job) {
    const std::scoped_lock lock(mutex_);
    if (!is_busy_ && Clock::now() > fresh_until_) {
      job_ = std::move(job);
      is_busy_ = true;
      changed_.notify_all();
    }
  }

  // The result of the job under way if that ends in time, or else that of the one before.
  Value Await(Clock::time_point deadline) {
    std::unique_lock lock(mutex_);
    changed_.wait_until(lock, deadline, [&] { return !is_busy_; });
    return value_;
  }

 private:
  void Work(const std::stop_token& stop) {
    using namespace std::chrono_literals;
    std::unique_lock lock(mutex_);
    while (changed_.wait(lock, stop, [&] { return is_busy_; }) && !stop.stop_requested()) {
      const Clock::time_point start = Clock::now();
      lock.unlock();
      Value value;
      try {
        value = std::exchange(job_, nullptr)(stop);
      } catch (const std::exception&) {
        value = Value();
      }
      lock.lock();
      value_ = std::move(value);
      // Jobs take at most a fifth of the time.
      fresh_until_ =
          Clock::now() + std::clamp<Clock::duration>(4 * (Clock::now() - start), 2s, 60s);
      is_busy_ = false;
      changed_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable_any changed_;
  bool is_busy_ = false;
  Job job_;  // Only the worker touches it while that is busy.
  Value value_;
  Clock::time_point fresh_until_;
  std::jthread worker_;  // It comes last, so that it ends first.
};

}  // namespace silt::web
