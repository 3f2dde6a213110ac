#pragma once

#include <chrono>
#include <condition_variable>
#include <list>
#include <mutex>
#include <string>
#include <thread>

#include "engine/session.h"

namespace silt::cli {

// Shows on standard error a line for each piece of work, with how far its query has got. It stays
// away unless that is a terminal and the work takes a while.
class ProgressLines {
 public:
  ProgressLines();
  ~ProgressLines();

  // The session must live until its line is removed.
  void Add(const std::string& label, const engine::Session& session);
  void Remove(const std::string& label);
  // Erases the lines, and keeps them away for as long as the result lives, so that other output
  // can take their place.
  [[nodiscard]] std::unique_lock<std::mutex> Hide();

 private:
  struct Line {
    std::string label;
    const engine::Session* session;
    std::chrono::steady_clock::time_point start;
  };

  void KeepDrawing(const std::stop_token& stop);
  void Draw();

  std::mutex mutex_;
  std::list<Line> lines_;
  bool is_shown_ = false;
  std::jthread thread_;
};

}  // namespace silt::cli
