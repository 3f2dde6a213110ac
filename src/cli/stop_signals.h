#pragma once

#include <functional>
#include <thread>

namespace silt::cli {

// Takes SIGINT and SIGTERM for as long as it lives. The first calls `stop`. If the work has not
// ended some seconds later, `interrupt` is called until it has. A second signal, or more waiting,
// ends the process as a crash would, which loses nothing.
class StopSignals {
 public:
  // Must come before any other thread is started.
  static void Block();

  StopSignals(std::function<void()> stop, std::function<void()> interrupt);

 private:
  std::jthread thread_;
};

}  // namespace silt::cli
