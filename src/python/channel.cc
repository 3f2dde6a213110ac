#include "python/channel.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <mutex>

#include "base/workers.h"
#include "storage/path.h"

namespace silt::python {
namespace {

// It takes the package from where this silt has it, and nothing else from there or from the current
// folder.
constexpr const char* kLauncher = R"(import sys, importlib, importlib.util as util
sys.path[:] = filter(None, sys.path)
spec = util.spec_from_file_location("silt", sys.argv[1] + "/__init__.py")
sys.modules["silt"] = package = util.module_from_spec(spec)
spec.loader.exec_module(package)
importlib.import_module(sys.argv[2]).main())";

struct Host {
  std::string interpreter;
  std::string package;
};

// The first caller decides.
const Host& TheHost(Host given = {}) {
  static const Host kHost = [&] {
    if (!given.package.empty()) {
      return given;
    }
    // A build has the package beside the program, and an installation the program in the package.
    const auto folder = std::filesystem::read_symlink("/proc/self/exe").parent_path();
    const char* interpreter = std::getenv("SILT_PYTHON");
    return Host{interpreter != nullptr ? interpreter : "python3",
                exists(folder / "python") ? folder / "python/silt" : folder.parent_path()};
  }();
  return kHost;
}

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

}  // namespace

void SetHost(std::string interpreter, std::string package) {
  TheHost({std::move(interpreter), std::move(package)});
}

std::string Interpreter(const project::Setting& setting, const std::string& project_folder) {
  const std::string name = setting.Resolve();
  if (name.empty()) {
    return TheHost().interpreter;
  }
  return name.find('/') == std::string::npos ? name : storage::Resolve(project_folder, name);
}

std::error_code Become(const std::string& interpreter, const char* module,
                       const std::string& argument) {
  execlp(interpreter.c_str(), interpreter.c_str(), "-c", kLauncher, TheHost().package.c_str(),
         module, argument.c_str(), nullptr);
  return {errno, std::generic_category()};
}

Channel::Channel(const std::string& interpreter, const char* module, int output) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw std::system_error(errno, std::generic_category());
  }
  socket_ = ends[0];
  const std::shared_ptr<void> closer(nullptr, [&](void* /*nothing*/) { close(ends[1]); });
  try {
    process_.emplace(
        std::vector<std::string>{interpreter, "-u", "-c", kLauncher, TheHost().package, module},
        ends[1], output);
  } catch (const std::system_error&) {
    close(socket_);
    throw;
  }
}

// The process ends when its socket does.
Channel::~Channel() {
  shutdown(socket_, SHUT_RDWR);
  close(socket_);
  if (process_) {
    process_->Wait(std::chrono::seconds(2));
  }
}

std::optional<Json> Channel::Ask(const Json& request, const std::function<bool()>& gives_up) const {
  constexpr int kTickMillis = 50;
  if (!SendAll(socket_, ToText(request) + "\n")) {
    return std::nullopt;
  }
  std::string line;
  auto computed = process_->ProcessorTime();
  for (std::array<char, 4096> buffer{}; !line.ends_with('\n');) {
    if (gives_up()) {
      return std::nullopt;
    }
    if (pollfd wanted{socket_, POLLIN}; poll(&wanted, 1, kTickMillis) <= 0) {
      const auto before = std::exchange(computed, process_->ProcessorTime());
      if (computed - before > std::chrono::milliseconds(kTickMillis / 10)) {
        Workers::NoteWorkElsewhere();
      }
      continue;
    }
    const ssize_t got = read(socket_, buffer.data(), buffer.size());
    if (got == 0 || (got < 0 && errno != EINTR)) {
      return std::nullopt;
    }
    line.append(buffer.data(), std::max<ssize_t>(got, 0));
  }
  return Json::parse(line);
}

}  // namespace silt::python
