#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/hash.h"
#include "table/progress.h"

namespace silt::sources::files {

// What has been loaded of one file. Its layout is that on disk.
struct LoadedFile {
  static constexpr uint8_t kEndsOpen = 1;
  static constexpr uint8_t kUnreadable = 2;
  // It was rewritten and not loaded again, so the digest is of other bytes than the lines.
  static constexpr uint8_t kIgnored = 4;
  // A file in another place has taken it over. See relocation.h and moves.h.
  static constexpr uint8_t kPassedOn = 8;
  // It is cleaned away once this is committed.
  static constexpr uint8_t kCleaned = 16;
  // Its lines account for all of its bytes, so if it grows, reading can go on behind them.
  static constexpr uint8_t kEndsWhole = 32;

  int64_t size_bytes = 0;
  uint64_t stamp = 0;  // See storage::FileInfo.
  Digest digest;
  int64_t lines = 0;
  int64_t loaded_ms = 0;
  uint8_t flags = 0;
  // These two are 0 if they are not known. See Identify.
  std::array<uint8_t, 3> time_mark{};
  uint32_t inode_mark = 0;

  bool is_passed_on() const { return (flags & kPassedOn) != 0; }
  // Whether the file in this place is what its rows were loaded from.
  bool has_its_rows() const {
    return (flags & (kUnreadable | kIgnored | kPassedOn | kCleaned)) == 0;
  }
  // Takes the marks by which the file is known under another name: digests of its inode with the
  // time when that was made, and of the time when it was written.
  void Identify(const storage::FileInfo& info);
  bool is_identified() const { return time_mark != decltype(time_mark)(); }
  // Whether that is the very file, and no other with the same bytes. Where inodes have no time,
  // they may have been used again, so the file must not have been written either.
  bool Is(const storage::FileInfo& info) const;
};

// The files that a model has loaded, by path. They are stored in immutable segments, of which a
// batch adds one, merged with as many of the last as are not much larger than it. So a batch writes
// in proportion to its own files, taken over time.
class Ledger {
 public:
  using Entries = std::vector<std::pair<std::string, LoadedFile>>;

  // Throws if a segment is missing or damaged.
  Ledger(const lake::TablePtr& table, const std::vector<std::string>& segment_names);

  const LoadedFile* Find(std::string_view path) const;
  const std::unordered_map<std::string_view, LoadedFile>& all() const { return index_; }
  // Whether any path starts with a dot. See relocation.h.
  bool has_set_aside() const { return has_set_aside_; }

  // Forgets all but these, of which later ones win. The next Stage writes them.
  void Replace(const Entries& entries);
  // Writes the entries as a part of `change`, and returns the names of the segments after it.
  std::vector<std::string> Stage(table::Change& change, const Entries& entries);
  // Takes in what was last staged, now that it is committed.
  void Commit();

 private:
  struct Segment {
    std::string name;                      // Empty if it is not stored.
    std::unique_ptr<std::string> records;  // The index points into them.
  };

  void Add(std::string name, std::string records);

  std::vector<Segment> segments_;
  std::unordered_map<std::string_view, LoadedFile> index_;
  std::string staged_name_;
  std::string staged_records_;
  size_t staged_kept_ = 0;
  bool has_set_aside_ = false;
};

}  // namespace silt::sources::files
