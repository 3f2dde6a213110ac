// While a space is in use, its process has a read lock on one byte of TMPDIR itself, which the
// space's name tells. That takes no file, and ends with the process.

#include "engine/scratch.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <regex>

#include "base/hash.h"
#include "base/ids.h"

namespace silt::engine {
namespace {

std::filesystem::path TemporaryFolder() {
  const char* configured = std::getenv("TMPDIR");
  return std::filesystem::absolute(configured != nullptr && *configured != '\0' ? configured
                                                                                : "/tmp");
}

int OpenTemporaryFolder() {
  return open(TemporaryFolder().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

struct flock LockFor(std::string_view name, int16_t type) {
  return {.l_type = type,
          .l_whence = SEEK_SET,
          .l_start = static_cast<off_t>(HashBytes(name).low >> 2U),
          .l_len = 1};
}

}  // namespace

// If TMPDIR cannot be used, the first write says so.
ScratchSpace::ScratchSpace() : lock_(OpenTemporaryFolder()) {
  const std::string name = "silt-" + NewId();
  folder_ = TemporaryFolder() / name;
  struct flock lock = LockFor(name, F_RDLCK);
  fcntl(lock_, F_OFD_SETLK, &lock);
}

ScratchSpace::~ScratchSpace() {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
  if (lock_ >= 0) {
    close(lock_);
  }
}

std::string ScratchSpace::NewFolder() const {
  return folder_ + "." + NewId();
}

int64_t ScratchSpace::RemoveAbandoned() {
  const std::regex form("(silt-[-0-9a-f]{36})(\\.[-0-9a-f]{36})?");
  const ScratchSpace own;
  int64_t count = 0;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(TemporaryFolder(), error)) {
    const std::string name = entry.path().filename();
    std::smatch parts;
    struct stat info{};
    if (!std::regex_match(name, parts, form) || lstat(entry.path().c_str(), &info) != 0 ||
        info.st_uid != geteuid()) {
      continue;
    }
    struct flock lock = LockFor(parts.str(1), F_WRLCK);
    if (fcntl(own.lock_, F_OFD_GETLK, &lock) == 0 && lock.l_type == F_UNLCK) {
      std::filesystem::remove_all(entry.path(), error);
      count += error ? 0 : 1;
    }
  }
  return count;
}

}  // namespace silt::engine
