#include "cli/progress_bar.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdio>

#include "base/strings.h"

namespace silt::cli {
namespace {

void Show(const std::stop_token& stop, const engine::Engine& engine, const std::string& label) {
  using std::chrono::steady_clock;
  constexpr int kWidth = 24;
  constexpr std::chrono::milliseconds kInterval(200);
  const auto start = steady_clock::now();
  std::mutex mutex;
  std::condition_variable_any stopped;
  std::unique_lock lock(mutex);
  bool is_shown = false;
  while (!stopped.wait_for(lock, stop, kInterval, [&] { return stop.stop_requested(); })) {
    const double fraction = std::clamp(engine.FractionDone().value_or(0), 0.0, 1.0);
    const auto filled = static_cast<size_t>(fraction * kWidth);
    const std::string line = fmt::format(
        "\r{} [{:<{}}] {:3.0f}% {:.0f} s\x1b[K", Utf8Prefix(label, 36), std::string(filled, '#'),
        kWidth, 100 * fraction, std::chrono::duration<double>(steady_clock::now() - start).count());
    std::fputs(line.c_str(), stderr);
    is_shown = true;
  }
  if (is_shown) {
    std::fputs("\r\x1b[K", stderr);
  }
}

}  // namespace

ProgressBar::ProgressBar(const engine::Engine& engine, std::string label) {
  if (isatty(STDERR_FILENO) != 0) {
    thread_ = std::jthread(Show, std::cref(engine), std::move(label));
  }
}

}  // namespace silt::cli
