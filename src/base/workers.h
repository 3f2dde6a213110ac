#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <vector>

namespace silt {

// Runs jobs side by side, each on a thread of its own. A job that has stopped using the processor,
// as when a server does not answer it, makes room for another. Only the owner's thread may call it.
class Workers {
 public:
  using Clock = std::chrono::steady_clock;

  struct Limits {
    size_t busy = 1;   // How many jobs may be at work.
    size_t total = 1;  // How many there may be, with those that are idle.
  };

  explicit Workers(Limits limits);
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  // Waits for the jobs, unless they have been abandoned.
  ~Workers();

  bool empty() const { return jobs_.empty(); }
  bool Has(size_t id) const { return jobs_.contains(id); }
  bool HasRoom() const;
  // How long the job has gone without using the processor, as of the last call of Collect.
  Clock::duration IdleTime(size_t id) const;

  // `work` must not throw. `then` may be null. It is called, on the job's thread, once Collect
  // would return the job.
  void Start(size_t id, std::function<void()> work, std::function<void()> then = nullptr);
  // Returns the ids of the jobs that have ended, and forgets them. If there is none and it `waits`,
  // it waits for one, but at most a tenth of a second.
  std::vector<size_t> Collect(bool waits);
  // Lets the jobs run on without an owner. They must own all that they use.
  void Abandon();

  // Tells that the calling thread's job is not idle, since another process is computing for it.
  static void NoteWorkElsewhere();

 private:
  struct Job;
  struct Signal;

  void MeasureJobs();

  Limits limits_;
  std::shared_ptr<Signal> signal_;
  std::map<size_t, std::shared_ptr<Job>> jobs_;
  Clock::time_point measured_at_;
};

}  // namespace silt
