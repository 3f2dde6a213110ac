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

// Deletes those from before `cutoff_ms` that no checkpoint has.
void CleanSidecars(const Log& log, int64_t cutoff_ms) {
  const std::string folder = log.PathOf(kSidecarFolder);
  std::set<std::string> unused;
  log.storage().Walk(folder,
                     {.wants = [](std::string_view /*name*/, bool is_folder) { return !is_folder; },
                      .visit =
                          [&](std::string_view name, const storage::FileInfo& info) {
                            if (info.modified_ms() < cutoff_ms) {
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

// `names` is the listing of the log. They go oldest first, so that a crash leaves no gap.
void DeleteBefore(const Snapshot& snapshot, std::vector<std::string> names, int64_t kept_from,
                  int64_t sidecar_cutoff_ms) {
  const Log& log = snapshot.log();
  // Protected checkpoints hide commits that not all readers understand, and so go after those.
  if (Supports(snapshot.protocol(), feature::kCheckpointProtection)) {
    std::ranges::stable_partition(names, [](const std::string& name) {
      return name.find(".checkpoint.") == std::string::npos;
    });
  }
  for (const std::string& name : names) {
    if (VersionOf(name).value_or(kept_from) < kept_from) {
      log.storage().Remove(log.PathOf(name));
    }
  }
  if (std::ranges::count(names, kSidecarFolder) > 0) {
    CleanSidecars(log, sidecar_cutoff_ms);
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

SnapshotPtr WriteCheckpoint(const Snapshot& snapshot, bool keeps_tombstones) {
  const Log& log = snapshot.log();
  const CheckpointState state =
      snapshot.State(keeps_tombstones ? NowMillis() - lake::Number(snapshot.metadata(),
                                                                   lake::property::kFileRetention)
                                      : INT64_MAX);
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

bool CleanLog(const Snapshot& snapshot, const std::function<int64_t()>& oldest_needed,
              const lake::BeforeExpiry& before_expiry) {
  const Log& log = snapshot.log();
  if (!lake::Flag(snapshot.metadata(), lake::property::kLogCleanup) || log.arbiter()) {
    return false;
  }
  // It is cleaned with each checkpoint and, where those are further apart than a step, with each
  // commit. A long log is dear to list, and so takes only some of those chances.
  constexpr int64_t kLongLog = 1000;
  const int64_t retention_ms = lake::Number(snapshot.metadata(), lake::property::kLogRetention);
  const int64_t step_ms = retention_ms / 30;
  if (snapshot.checkpoint_version() < 0 || snapshot.TailStartMillis() > NowMillis() - step_ms ||
      (snapshot.version() > kLongLog && RandomBits() % 16 != 0)) {
    return false;
  }
  const int64_t cutoff_ms = NowMillis() - retention_ms;
  const std::vector<std::string> names = log.storage().List(log.PathOf(""), "");
  // And it waits for a whole step to be due, since cleaning up after it reads
  // the table's list of files.
  const auto first =
      std::ranges::find_if(names, [](const auto& name) { return VersionOf(name).has_value(); });
  const auto oldest = first == names.end() ? std::nullopt : log.storage().Stat(log.PathOf(*first));
  if (oldest && snapshot.version() > kLongLog && oldest->modified_ms() > cutoff_ms - step_ms) {
    return false;
  }
  const int64_t first_version = first == names.end() ? 0 : VersionOf(*first).value_or(0);
  std::optional<int64_t> needed;
  int64_t keep_from = 0;
  for (const Checkpoint& checkpoint : LogListing::Of(names).checkpoints) {
    const auto commit = log.storage().Stat(log.PathOf(CommitName(checkpoint.version)));
    if (checkpoint.version > snapshot.checkpoint_version() ||
        (commit && commit->modified_ms() > cutoff_ms)) {
      break;
    }
    if (checkpoint.version <= first_version) {
      continue;
    }
    if (!needed) {
      needed = oldest_needed();
    }
    if (checkpoint.version > *needed) {
      break;
    }
    keep_from = checkpoint.version;
  }
  // Protected checkpoints go all at once, or not at all.
  const int64_t protected_before =
      Supports(snapshot.protocol(), feature::kCheckpointProtection)
          ? lake::Number(snapshot.metadata(), lake::property::kCheckpointsProtectedBefore)
          : 0;
  if (keep_from < protected_before || keep_from <= first_version) {
    return false;
  }
  before_expiry(first_version, keep_from);
  // A young sidecar may belong to a checkpoint that is still being written.
  DeleteBefore(snapshot, names, keep_from, NowMillis() - kMillisPerDay);
  return true;
}

void TruncateLog(const Snapshot& snapshot) {
  SILT_CHECK(snapshot.checkpoint_version() == snapshot.version());
  const Log& log = snapshot.log();
  const std::vector<std::string> names = log.storage().List(log.folder(), "");
  log.storage().Sync(log.folder());
  DeleteBefore(snapshot, names, snapshot.version(), INT64_MAX);
  for (const std::string& name : names) {
    if (name.ends_with(".tmp")) {
      log.storage().Remove(log.PathOf(name));
    }
  }
  log.storage().Sync(log.folder());
}

}  // namespace silt::delta
