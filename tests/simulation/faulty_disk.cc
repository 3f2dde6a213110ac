// Preloaded into silt, it numbers the calls that write below a folder, and makes one of them go
// wrong. It stands beneath the storage layer, so that the order of that layer's syncs is tested
// too.
//
//   FAULTY_ROOT     the folder
//   FAULTY_JOURNAL  another one, which gets the file `calls` and a link to each touched file
//   FAULTY_KIND     crash, full, refused, reply_lost or stall
//   FAULTY_AT       the number of the call
//   FAULTY_LOCKS    if set, every run gets every model's lock, as when a lease is lost
//
// disk.py reads the journal, to work out what a power failure could undo.

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <string>

namespace {

std::string Setting(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::string PathOf(int descriptor) {
  std::array<char, 4096> path{};
  const std::string link = "/proc/self/fd/" + std::to_string(descriptor);
  return readlink(link.c_str(), path.data(), path.size() - 1) < 0 ? "" : path.data();
}

struct Call {
  const char* what;  // name, data or sync
  std::string path;
  bool needs_room = true;
};

class Disk {
 public:
  bool Holds(const std::string& path) const { return !root_.empty() && path.starts_with(root_); }
  bool IgnoresLock(const std::string& path) const {
    return ignores_locks_ && path.find("/_silt/locks/") != std::string::npos;
  }

  // `perform` is told whether the process is about to die, so that it may do only a part.
  template <typename Perform>
  long Write(const Call& call, const Perform& perform) {
    const std::scoped_lock lock(mutex_);
    const long number = count_++;
    const auto is = [&](const char* kind) { return number == at_ && kind_ == kind; };
    if (is("stall")) {
      raise(SIGSTOP);
    }
    if (is("refused") || (kind_ == "full" && number >= at_ && call.needs_room)) {
      errno = is("refused") ? EIO : ENOSPC;
      return -1;
    }
    if (is("crash")) {
      if (call.what == std::string("data")) {
        Record(call);
        perform(true);
      }
      raise(SIGKILL);
    }
    Record(call);
    const long result = perform(false);
    if (is("reply_lost")) {
      errno = EIO;
      return -1;
    }
    return result;
  }

  // Notes which file the path names before the call.
  void Record(const Call& call) const {
    struct stat status{};
    std::string file = "none";
    if (stat(call.path.c_str(), &status) == 0) {
      file = S_ISDIR(status.st_mode) ? "folder" : std::to_string(status.st_ino);
      syscall(SYS_link, call.path.c_str(), (journal_ + "/" + file).c_str());
    }
    const std::string line = call.what + ("\t" + file + "\t" + call.path + "\n");
    syscall(SYS_write, calls_, line.data(), line.size());
  }

 private:
  const std::string root_ = Setting("FAULTY_ROOT");
  const std::string journal_ = Setting("FAULTY_JOURNAL");
  const std::string kind_ = Setting("FAULTY_KIND");
  const long at_ = std::stol("0" + Setting("FAULTY_AT"));
  const bool ignores_locks_ = !Setting("FAULTY_LOCKS").empty();
  const long calls_ = syscall(SYS_open, (journal_ + "/calls").c_str(),
                              O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  std::mutex mutex_;
  long count_ = 0;
};

// Never destroyed, since other threads may write while the process exits.
Disk& TheDisk() {
  static Disk& disk = *new Disk;
  return disk;
}

template <typename... Arguments>
int Intercept(const Call& call, long number, Arguments... arguments) {
  const auto perform = [&](bool /*is_torn*/) { return syscall(number, arguments...); };
  return static_cast<int>(TheDisk().Holds(call.path) ? TheDisk().Write(call, perform)
                                                     : perform(false));
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = va_arg(rest, mode_t);
  va_end(rest);
  return Intercept({"name", (flags & O_CREAT) != 0 ? path : ""}, SYS_open, path, flags, mode);
}

int mkdir(const char* path, mode_t mode) noexcept {
  return Intercept({"name", path}, SYS_mkdir, path, mode);
}

int link(const char* from, const char* to) noexcept {
  return Intercept({"name", to}, SYS_link, from, to);
}

int rename(const char* from, const char* to) noexcept {
  if (TheDisk().Holds(from)) {
    TheDisk().Record({"name", from});
  }
  return Intercept({"name", to}, SYS_rename, from, to);
}

int renameat2(int from_folder, const char* from, int to_folder, const char* to,
              unsigned flags) noexcept {
  if (TheDisk().Holds(from)) {
    TheDisk().Record({"name", from});
  }
  return Intercept({"name", to}, SYS_renameat2, from_folder, from, to_folder, to, flags);
}

int unlink(const char* path) noexcept {
  return Intercept({"name", path, false}, SYS_unlink, path);
}

int unlinkat(int folder, const char* name, int flags) noexcept {
  const std::string path = folder == AT_FDCWD ? name : PathOf(folder) + "/" + name;
  return Intercept({"name", path, false}, SYS_unlinkat, folder, name, flags);
}

ssize_t write(int descriptor, const void* bytes, size_t size) {
  const auto perform = [&](bool is_torn) {
    return syscall(SYS_write, descriptor, bytes, is_torn ? size / 2 : size);
  };
  const std::string path = PathOf(descriptor);
  return TheDisk().Holds(path) ? TheDisk().Write({"data", path}, perform) : perform(false);
}

// The journal stands in for the real sync, which would only cost time.
int fsync(int descriptor) {
  const std::string path = PathOf(descriptor);
  return TheDisk().Holds(path)
             ? static_cast<int>(TheDisk().Write({"sync", path, false}, [](bool) { return 0L; }))
             : static_cast<int>(syscall(SYS_fsync, descriptor));
}

int flock(int descriptor, int operation) noexcept {
  return TheDisk().IgnoresLock(PathOf(descriptor))
             ? 0
             : static_cast<int>(syscall(SYS_flock, descriptor, operation));
}
}
// NOLINTEND(readability-identifier-naming)
