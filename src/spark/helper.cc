#include "spark/helper.h"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <filesystem>

#include "base/strings.h"
#include "table/upsert.h"

namespace silt::spark {
namespace {

// The package lies beside the program, unless pip has installed both. `-c` would also look for
// modules in the project's folder, which is first on the path.
constexpr const char* kLauncher =
    "import sys; sys.path[0] = sys.argv[1]; from silt.spark.serve import main; main()";

bool SendAll(int socket, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t sent = send(socket, bytes.begin(), bytes.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) {
      return false;
    }
    bytes.remove_prefix(std::max<ssize_t>(sent, 0));
  }
  return true;
}

Json SessionOf(const project::SparkSettings& settings) {
  Json conf = Json::object();
  for (const auto& [name, setting] : settings.conf) {
    conf[name] = setting.Resolve();
  }
  return {{"master", settings.master.Resolve()},
          {"connect", settings.connect.Resolve()},
          {"conf", conf}};
}

}  // namespace

void Helper::Start() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw Error("cannot start Python for Spark: {}", std::strerror(errno));
  }
  socket_ = ends[0];
  output_ = memfd_create("spark", MFD_CLOEXEC);
  std::array<std::string, 4> words = {
      settings_.python.Resolve(), "-c", kLauncher,
      std::filesystem::read_symlink("/proc/self/exe").parent_path() / "python"};
  std::array<char*, words.size() + 1> arguments{};
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });

  posix_spawn_file_actions_t streams;
  posix_spawn_file_actions_init(&streams);
  posix_spawn_file_actions_adddup2(&streams, ends[1], STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&streams, output_, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&streams, output_, STDERR_FILENO);
  // In a group of its own, so that Ctrl-C leaves it to silt to finish or abandon the batch.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);
  const int error =
      posix_spawnp(&process_, arguments[0], &streams, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&streams);
  close(ends[1]);
  if (error != 0) {
    process_ = 0;
    Stop();
    throw Error(
        "cannot start {}, which engine spark needs: {}. Name a Python with pyspark and sqlglot as "
        "spark: python in silt.yaml.",
        words[0], std::strerror(error));
  }
}

// The helper ends when its socket does.
void Helper::Stop() {
  for (int* descriptor : {&socket_, &output_}) {
    if (*descriptor >= 0) {
      close(std::exchange(*descriptor, -1));
    }
  }
  if (process_ > 0) {
    waitpid(std::exchange(process_, 0), nullptr, 0);
  }
}

void Helper::FailEnded() {
  constexpr off_t kShownBytes = 400;
  std::string tail(kShownBytes, '\0');
  const off_t start = std::max<off_t>(lseek(output_, 0, SEEK_END) - kShownBytes, 0);
  tail.resize(std::max<ssize_t>(pread(output_, tail.data(), tail.size(), start), 0));
  Stop();
  std::string_view words = Trim(tail);
  words.remove_prefix(words.rfind('\n') + 1);
  throw Error(
      "the Python process that drives Spark has ended ({}). Nothing of the batch was committed. "
      "See that {} has pyspark and sqlglot, and run again.",
      // What else it has printed may hold secrets.
      words.starts_with("ModuleNotFoundError") ? words : "it may have run out of memory",
      settings_.python.Resolve());
}

Json Helper::Ask(Json request) {
  if (process_ == 0) {
    Start();
  }
  if (request["task"] != "check") {
    request["session"] = SessionOf(settings_);
  }
  if (!SendAll(socket_, ToText(request) + "\n")) {
    FailEnded();
  }
  std::string line;
  for (std::array<char, 4096> buffer{}; !line.ends_with('\n');) {
    const ssize_t got = read(socket_, buffer.data(), buffer.size());
    if (got == 0 || (got < 0 && errno != EINTR)) {
      FailEnded();
    }
    line.append(buffer.data(), std::max<ssize_t>(got, 0));
  }
  const Json reply = Json::parse(line);
  const std::string fault = reply.value("fault", "");
  const std::string message = reply.value("message", "");
  if (fault == "untranslatable") {
    throw Untranslatable("{}", message);
  }
  if (fault == "tie") {
    throw table::KeyTieError("{}", message);
  }
  if (!fault.empty()) {
    Stop();  // Its session may be broken.
    throw Error("{}", message);
  }
  return reply;
}

}  // namespace silt::spark
