#pragma once

#include <sys/types.h>

#include <chrono>
#include <optional>
#include <string>
#include <vector>

namespace silt {

// Another program, in a process group of its own, so that Ctrl-C leaves it to silt what to end.
class Process {
 public:
  // `input` and `output` are descriptors, and the second takes standard error too. Throws
  // std::system_error.
  Process(std::vector<std::string> words, int input, int output);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  // Kills its group if it still runs.
  ~Process();

  // Its exit code, or 128 plus a signal. Nothing if it still runs after that time.
  std::optional<int> Wait(std::chrono::milliseconds most);
  // How much it has computed so far.
  std::chrono::nanoseconds ProcessorTime() const;

 private:
  pid_t id_ = 0;
  std::optional<int> code_;
};

}  // namespace silt
