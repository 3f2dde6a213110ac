#include "cli/progress_lines.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "base/log.h"
#include "base/strings.h"

namespace silt::cli {
namespace {

constexpr std::chrono::milliseconds kDrawingInterval(200);

}  // namespace

ProgressLines::ProgressLines() {
  if (isatty(STDERR_FILENO) != 0 && !HasJsonLogs()) {
    thread_ = std::jthread(std::bind_front(&ProgressLines::KeepDrawing, this));
  }
}

ProgressLines::~ProgressLines() {
  const auto hidden = Hide();
  lines_.clear();
}

void ProgressLines::Add(const std::string& label, const engine::Session& session) {
  const std::scoped_lock lock(mutex_);
  lines_.push_back({label, &session, std::chrono::steady_clock::now()});
}

void ProgressLines::Remove(const std::string& label) {
  const std::scoped_lock lock(mutex_);
  lines_.remove_if([&](const Line& line) { return line.label == label; });
}

std::unique_lock<std::mutex> ProgressLines::Hide() {
  std::unique_lock lock(mutex_);
  if (std::exchange(is_shown_, false)) {
    std::fputs("\r\x1b[J", stderr);
  }
  return lock;
}

void ProgressLines::KeepDrawing(const std::stop_token& stop) {
  std::condition_variable_any stopped;
  std::unique_lock lock(mutex_);
  while (!stopped.wait_for(lock, stop, kDrawingInterval, [&] { return stop.stop_requested(); })) {
    Draw();
  }
}

// The cursor is left at the start of the first line, so that a warning can erase all of them.
void ProgressLines::Draw() {
  constexpr size_t kMostLines = 12;
  constexpr int kBarWidth = 24;
  constexpr int kLabelWidth = 36;
  std::vector<std::string> texts;
  for (const Line& line : lines_) {
    const std::chrono::duration<double> age = std::chrono::steady_clock::now() - line.start;
    if (age >= kDrawingInterval) {
      const double fraction = std::clamp(line.session->FractionDone().value_or(0), 0.0, 1.0);
      texts.push_back(fmt::format("{:<{}} [{:<{}}] {:3.0f}% {:.0f} s",
                                  Utf8Prefix(line.label, kLabelWidth), kLabelWidth,
                                  std::string(static_cast<size_t>(fraction * kBarWidth), '#'),
                                  kBarWidth, 100 * fraction, age.count()));
    }
  }
  if (texts.size() > kMostLines) {
    texts[kMostLines - 1] = fmt::format("and {} more", texts.size() - kMostLines + 1);
    texts.resize(kMostLines);
  }
  if (!texts.empty() || is_shown_) {
    const std::string up = texts.size() > 1 ? fmt::format("\x1b[{}A", texts.size() - 1) : "";
    std::fputs(fmt::format("\r\x1b[J{}{}\r", Join(texts, "\n"), up).c_str(), stderr);
  }
  is_shown_ = !texts.empty();
}

}  // namespace silt::cli
