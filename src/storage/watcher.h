#pragma once

#include <chrono>
#include <map>
#include <set>
#include <string>

namespace silt::storage {

// Lets a thread sleep until a file arrives in a local folder. It is only a hint: it misses what
// another machine writes, and folders beyond its limit.
class Watcher {
 public:
  // Nothing in `ignored` wakes it, nor does a name that starts with . or _.
  explicit Watcher(std::string ignored);
  Watcher(const Watcher&) = delete;
  Watcher& operator=(const Watcher&) = delete;
  ~Watcher();

  // With the folders below it. Does nothing if it is watched already, or is not there yet.
  void Watch(const std::string& folder);
  // Returns early if a file has arrived since the last call, or if Wake was called.
  void Wait(std::chrono::milliseconds longest);
  // Any thread may call it.
  void Wake() const;

 private:
  bool TakeEvents();

  std::string ignored_;
  int events_;
  int wake_;
  std::map<int, std::string> folders_;  // By watch descriptor.
  std::set<std::string> watched_;
};

}  // namespace silt::storage
