#include "cli/stop_signals.h"

#include <chrono>
#include <csignal>
#include <cstdio>
#include <optional>

#include "base/log.h"

namespace silt::cli {
namespace {

sigset_t StoppingSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  return signals;
}

}  // namespace

void StopSignals::Block() {
  const sigset_t signals = StoppingSignals();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

StopSignals::StopSignals(std::function<void()> stop, std::function<void()> interrupt)
    : thread_(
          [stop = std::move(stop), interrupt = std::move(interrupt)](const std::stop_token& ended) {
            using namespace std::chrono_literals;
            using Clock = std::chrono::steady_clock;
            const sigset_t signals = StoppingSignals();
            const timespec tick{.tv_nsec = 100'000'000};
            std::optional<Clock::time_point> asked;
            while (!ended.stop_requested()) {
              const bool is_signalled = sigtimedwait(&signals, nullptr, &tick) > 0;
              // Supervisors commonly kill after ten seconds.
              if (asked && (is_signalled || Clock::now() > *asked + 8s)) {
                Log("info", "stopped. The next run takes up the batch that was under way.");
                std::_Exit(0);
              }
              if (is_signalled) {
                asked = Clock::now();
                stop();
              } else if (asked && Clock::now() > *asked + 3s) {
                interrupt();
              }
            }
          }) {}

}  // namespace silt::cli
