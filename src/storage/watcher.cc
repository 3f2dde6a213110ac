#include "storage/watcher.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <unistd.h>

#include <array>
#include <filesystem>

#include "storage/path.h"

namespace silt::storage {
namespace {

bool IsHidden(std::string_view name) {
  return name.starts_with('.') || name.starts_with('_');
}

}  // namespace

Watcher::Watcher(std::string ignored)
    : ignored_(std::move(ignored)),
      events_(inotify_init1(IN_NONBLOCK | IN_CLOEXEC)),
      wake_(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)) {}

Watcher::~Watcher() {
  close(events_);
  close(wake_);
}

void Watcher::Watch(const std::string& folder) {
  // The user's other programs share the system's limit.
  constexpr size_t kMostFolders = 4096;
  if (folder == ignored_ || watched_.contains(folder) || watched_.size() >= kMostFolders) {
    return;
  }
  const int descriptor = inotify_add_watch(events_, folder.c_str(),
                                           IN_CLOSE_WRITE | IN_MOVED_TO | IN_CREATE | IN_ONLYDIR);
  if (descriptor < 0 || !folders_.try_emplace(descriptor, folder).second) {
    return;
  }
  watched_.insert(folder);
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    std::error_code vanished;
    if (entry->is_directory(vanished) && !IsHidden(entry->path().filename().string())) {
      Watch(entry->path());
    }
  }
}

bool Watcher::TakeEvents() {
  alignas(inotify_event) std::array<char, 1 << 14> buffer;
  bool has_arrival = false;
  for (ssize_t size = 0; (size = read(events_, buffer.data(), buffer.size())) > 0;) {
    for (const char* at = buffer.data(); at < buffer.data() + size;) {
      const auto& event = *reinterpret_cast<const inotify_event*>(at);
      at += sizeof event + event.len;
      const std::string_view name = event.len > 0 ? event.name : "";
      const auto folder = folders_.find(event.wd);
      if (folder == folders_.end() || IsHidden(name)) {
        continue;
      }
      if ((event.mask & IN_IGNORED) != 0) {
        watched_.erase(folder->second);
        folders_.erase(folder);
      } else if ((event.mask & IN_ISDIR) != 0) {
        Watch(JoinPath(folder->second, name));
      }
      // A file that has only been created is still being written.
      has_arrival = has_arrival || event.mask != IN_CREATE;
    }
  }
  return has_arrival;
}

void Watcher::Wait(std::chrono::milliseconds longest) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point deadline = Clock::now() + longest;
  std::array<pollfd, 2> sources = {{{events_, POLLIN}, {wake_, POLLIN}}};
  while (!TakeEvents() && sources[1].revents == 0 && Clock::now() < deadline) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    poll(sources.data(), sources.size(), std::clamp<int64_t>(left.count(), 0, INT32_MAX));
  }
}

void Watcher::Wake() const {
  eventfd_write(wake_, 1);
}

}  // namespace silt::storage
