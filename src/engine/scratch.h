#pragma once

#include <cstdint>
#include <string>

namespace silt::engine {

// A process's folders in TMPDIR, for spools, unpacked files and what DuckDB spills. They come into
// being as files are written.
class ScratchSpace {
 public:
  ScratchSpace();
  ScratchSpace(const ScratchSpace&) = delete;
  ScratchSpace& operator=(const ScratchSpace&) = delete;
  // Removes folder().
  ~ScratchSpace();

  const std::string& folder() const { return folder_; }
  // A further one, for a user that removes it by itself.
  std::string NewFolder() const;

  // Removes those that this user's killed processes have left, and returns their number.
  static int64_t RemoveAbandoned();

 private:
  std::string folder_;
  int lock_;
};

}  // namespace silt::engine
