#include "base/process.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <system_error>
#include <thread>

#include "base/clock.h"

namespace silt {

Process::Process(std::vector<std::string> words, int input, int output) {
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) {
    arguments.push_back(word.data());
  }
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t streams;
  posix_spawn_file_actions_init(&streams);
  posix_spawn_file_actions_adddup2(&streams, input, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&streams, output, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&streams, output, STDERR_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);
  const int error =
      posix_spawnp(&id_, arguments[0], &streams, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&streams);
  if (error != 0) {
    throw std::system_error(error, std::generic_category());
  }
}

Process::~Process() {
  if (!code_) {
    kill(-id_, SIGKILL);
    waitpid(id_, nullptr, 0);
  }
}

std::chrono::nanoseconds Process::ProcessorTime() const {
  clockid_t clock = 0;
  return clock_getcpuclockid(id_, &clock) == 0 ? silt::ProcessorTime(clock)
                                               : std::chrono::nanoseconds();
}

std::optional<int> Process::Wait(std::chrono::milliseconds most) {
  constexpr int kSignalled = 128;
  const auto end = std::chrono::steady_clock::now() + most;
  while (!code_) {
    int status = 0;
    if (waitpid(id_, &status, WNOHANG) != 0) {
      code_ = WIFSIGNALED(status) ? kSignalled + WTERMSIG(status) : WEXITSTATUS(status);
    } else if (std::chrono::steady_clock::now() > end) {
      break;
    } else {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }
  return code_;
}

}  // namespace silt
