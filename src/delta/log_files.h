#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

// The names of the files in _delta_log.
namespace silt::delta {

inline constexpr const char* kLogFolder = "_delta_log";
inline constexpr const char* kLastCheckpointName = "_last_checkpoint";
inline constexpr const char* kSidecarFolder = "_sidecars";

std::string VersionPrefix(int64_t version);
std::string CommitName(int64_t version);
std::string CheckpointName(int64_t version);
std::string CompactionName(int64_t first, int64_t last);
// The version that a name starts with.
std::optional<int64_t> VersionOf(std::string_view name);

struct Checkpoint {
  int64_t version = 0;
  std::vector<std::string> parts;
};

struct LogListing {
  std::set<int64_t> commits;
  // Those with all their parts, oldest first.
  std::vector<Checkpoint> checkpoints;
  // The last versions of the compacted logs, by their first.
  std::map<int64_t, std::set<int64_t>> compactions;

  static LogListing Of(const std::vector<std::string>& sorted_names);
  std::optional<int64_t> LatestVersion() const;
  // The end of the longest compacted log from `first` up to at most `limit` that stands for a
  // commit that is gone. Commits are preferred, since some writers compact without reconciling.
  std::optional<int64_t> CompactionNeeded(int64_t first, int64_t limit) const;
};

}  // namespace silt::delta
