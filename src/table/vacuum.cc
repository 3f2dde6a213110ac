#include "table/vacuum.h"

#include <algorithm>
#include <unordered_map>

#include "base/clock.h"
#include "delta/deletion_vector.h"
#include "delta/history.h"
#include "storage/path.h"
#include "table/progress.h"

namespace silt::table {
namespace {

// Which files the log names, and which of them are still needed. They go by name alone, since a
// path in the log may reach the same file through a link or from before the table was moved.
class References {
 public:
  explicit References(const delta::Log& log) : log_(log) {}

  void Add(const delta::FileAction& file, bool is_needed) {
    Add(log_.Locate(file), is_needed);
    if (file.deletion_vector) {
      Add(delta::DeletionVectorLocation(log_.root(), *file.deletion_vector).value_or(""),
          is_needed);
    }
  }

  // Nothing for a file that the log does not name.
  std::optional<bool> IsNeeded(std::string_view path) const {
    const auto found = needed_.find(std::string(storage::NameOf(path)));
    return found == needed_.end() ? std::nullopt : std::optional(found->second);
  }

 private:
  void Add(std::string_view path, bool is_needed) {
    needed_[std::string(storage::NameOf(path))] |= is_needed;
  }

  const delta::Log& log_;
  std::unordered_map<std::string, bool> needed_;
};

bool IsHidden(std::string_view path, bool is_folder) {
  const std::string_view name = storage::NameOf(path);
  const bool is_partition = is_folder && name.find('=') != std::string_view::npos;
  return name.starts_with('.') ||
         (name.starts_with('_') && name != "_change_data" && !is_partition);
}

}  // namespace

std::vector<std::string> FindGarbage(engine::Engine& engine, const delta::SnapshotPtr& latest,
                                     int64_t retention_ms) {
  // It refuses a table with a writer feature that may give files a use that silt does not know.
  const delta::Transaction write_check(latest->log(), latest);
  const delta::Log& log = latest->log();
  const int64_t cutoff_ms = NowMillis() - retention_ms;
  const int64_t unnamed_cutoff_ms = NowMillis() - std::max(retention_ms, kMillisPerHour);
  const int64_t last_read = engine.warehouse().OldestVersionInUse(log).value_or(latest->version());

  References references(log);
  for (const delta::FileAction& file : latest->files()) {
    references.Add(file, true);
  }
  for (const delta::FileAction& file : latest->ReadTombstones()) {
    references.Add(file, file.timestamp_ms > cutoff_ms);
  }
  for (const auto& [version, time_ms] : delta::CommitTimes(*latest)) {
    const delta::Actions commit = log.ReadCommit(version);
    for (const auto* files : {&commit.adds, &commit.removes, &commit.change_files}) {
      for (const delta::FileAction& file : *files) {
        references.Add(file, version > last_read || (retention_ms > 0 && time_ms > cutoff_ms));
      }
    }
  }

  std::vector<std::string> garbage = StaleProgressFiles(*latest, unnamed_cutoff_ms);
  const auto wants = [&](std::string_view path, bool is_folder) {
    const std::string other_log = fmt::format("{}/{}/{}", log.root(), path, delta::kLogFolder);
    return path.starts_with(kStagingPrefix) ||
           (!IsHidden(path, is_folder) && !(is_folder && log.storage().Stat(other_log)));
  };
  const auto visit = [&](std::string_view path, const storage::FileInfo& info) {
    const std::optional<bool> is_needed = references.IsNeeded(path);
    if (is_needed ? !*is_needed : info.modified_ms() < unnamed_cutoff_ms) {
      garbage.push_back(storage::JoinPath(log.root(), path));
    }
  };
  log.storage().Walk(log.root(), {.wants = wants, .visit = visit, .follows_links = false});
  std::ranges::sort(garbage);
  return garbage;
}

}  // namespace silt::table
