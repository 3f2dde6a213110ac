#include "delta/checkpoint.h"

#include <algorithm>

#include "base/clock.h"
#include "base/ids.h"
#include "base/units.h"
#include "delta/features.h"
#include "lake/properties.h"
#include "storage/path.h"

namespace silt::delta {
namespace {

// A young one may belong to a checkpoint that is still being written.
void CleanSidecars(const Log& log) {
  const std::string folder = log.PathOf(kSidecarFolder);
  std::set<std::string> unused;
  log.storage().Walk(folder,
                     {.wants = [](std::string_view /*name*/, bool is_folder) { return !is_folder; },
                      .visit =
                          [&](std::string_view name, const storage::FileInfo& info) {
                            if (info.modified_ms() < NowMillis() - kMillisPerDay) {
                              unused.emplace(name);
                            }
                          }});
  if (unused.empty()) {
    return;
  }
  for (const std::string& name : log.storage().List(log.PathOf(""), "")) {
    if (VersionOf(name) && name.find(".checkpoint.") != std::string::npos) {
      for (const std::string& sidecar : log.ReadCheckpointFile(name).sidecars) {
        unused.erase(storage::PercentDecode(storage::NameOf(sidecar)));
      }
    }
  }
  for (const std::string& name : unused) {
    log.storage().Remove(storage::JoinPath(folder, name));
  }
}

}  // namespace

bool IsCheckpointDue(const Snapshot& snapshot) {
  int64_t interval = lake::Number(snapshot.metadata(), lake::property::kCheckpointInterval);
  if (snapshot.version() - std::max<int64_t>(snapshot.checkpoint_version(), 0) < interval) {
    return false;
  }
  if (const auto& arbiter = snapshot.log().arbiter();
      arbiter && !arbiter->IsPublished(snapshot.version())) {
    return false;
  }
  // Each checkpoint copies all tombstones. This keeps their cost for each commit level.
  constexpr int64_t kTombstonesPerCommit = 200;
  constexpr int64_t kLongestInterval = 1000;
  const Json hint = snapshot.log().ReadHint();
  if (!snapshot.metadata().configuration.contains(lake::property::kCheckpointInterval) &&
      hint.value("size", Json()).is_number_unsigned() &&
      hint.value("numOfAddFiles", Json()).is_number_unsigned()) {
    const int64_t tombstones = hint["size"].get<int64_t>() - hint["numOfAddFiles"].get<int64_t>();
    interval = std::clamp(tombstones / kTombstonesPerCommit, interval, kLongestInterval);
  }
  // A snapshot that has been extended by commits does not know of checkpoints written since.
  const auto checkpoints = snapshot.log().ListTail().checkpoints;
  return checkpoints.empty() || snapshot.version() - checkpoints.back().version >= interval;
}

SnapshotPtr WriteCheckpoint(const Snapshot& snapshot) {
  const Log& log = snapshot.log();
  const CheckpointState state = snapshot.State(
      NowMillis() - lake::Number(snapshot.metadata(), lake::property::kFileRetention));
  const std::string staged = log.PathOf(fmt::format(".{}.tmp", NewId()));
  const std::string path = log.PathOf(CheckpointName(snapshot.version()));
  const int64_t size = log.codec().Write(staged, snapshot, state);
  if (!log.storage().MoveIfAbsent(staged, path)) {
    log.storage().Remove(staged);
    return nullptr;
  }
  const Json hint = {{"version", snapshot.version()},
                     {"size", size},
                     {"numOfAddFiles", state.actions.adds.size()}};
  log.storage().Replace(log.PathOf(kLastCheckpointName), ToText(hint));
  return snapshot.FromCheckpoint(path);
}

bool CleanLog(const Snapshot& snapshot, const std::function<int64_t()>& oldest_needed) {
  // A long log is dear to list, so not each of its checkpoints does.
  constexpr int64_t kLongLog = 1000;
  if (!lake::Flag(snapshot.metadata(), lake::property::kLogCleanup) || snapshot.log().arbiter() ||
      (snapshot.version() > kLongLog && RandomBits() % 16 != 0)) {
    return false;
  }
  const Log& log = snapshot.log();
  const int64_t retention_ms = lake::Number(snapshot.metadata(), lake::property::kLogRetention);
  const int64_t cutoff_ms = NowMillis() - retention_ms;
  std::vector<std::string> names = log.storage().List(log.PathOf(""), "");
  // And it waits for a thirtieth of the retention time to be due, since cleaning up after it reads
  // every progress record.
  const auto first =
      std::ranges::find_if(names, [](const auto& name) { return VersionOf(name).has_value(); });
  const auto oldest = first == names.end() ? std::nullopt : log.storage().Stat(log.PathOf(*first));
  if (oldest && snapshot.version() > kLongLog &&
      oldest->modified_ms() > cutoff_ms - (retention_ms / 30)) {
    return false;
  }
  std::optional<int64_t> needed;
  int64_t keep_from = 0;
  for (const Checkpoint& checkpoint : LogListing::Of(names).checkpoints) {
    const auto commit = log.storage().Stat(log.PathOf(CommitName(checkpoint.version)));
    if (commit && commit->modified_ms() > cutoff_ms) {
      break;
    }
    if (!needed) {
      needed = oldest_needed();
    }
    if (checkpoint.version > *needed) {
      break;
    }
    keep_from = checkpoint.version;
  }
  // Protected checkpoints hide commits that not all readers understand. So they go only with all of
  // those, and after them.
  if (Supports(snapshot.protocol(), feature::kCheckpointProtection)) {
    if (keep_from <
        lake::Number(snapshot.metadata(), lake::property::kCheckpointsProtectedBefore)) {
      return false;
    }
    std::ranges::stable_partition(names, [](const std::string& name) {
      return name.find(".checkpoint.") == std::string::npos;
    });
  }
  // Oldest first, so that a crash leaves no gap.
  bool deleted = false;
  for (const std::string& name : names) {
    if (VersionOf(name).value_or(keep_from) < keep_from) {
      log.storage().Remove(log.PathOf(name));
      deleted = true;
    }
  }
  if (deleted && std::ranges::count(names, kSidecarFolder) > 0) {
    CleanSidecars(log);
  }
  return deleted;
}

}  // namespace silt::delta
