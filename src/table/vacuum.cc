#include "table/vacuum.h"

#include <algorithm>
#include <unordered_map>

#include "base/clock.h"
#include "engine/index/locate.h"
#include "iceberg/format.h"
#include "lake/history.h"
#include "lake/properties.h"
#include "lake/table.h"
#include "storage/path.h"
#include "table/clone.h"
#include "table/optimize.h"
#include "table/progress.h"
#include "table/rebuild.h"

namespace silt::table {
namespace {

// Which files the log names, and which of them are still needed. They go by name alone, since a
// path in the log may reach the same file through a link or from before the table was moved.
class References {
 public:
  explicit References(const lake::TablePtr& table) : table_(table) {}

  void Add(const schema::DataFile& file, bool is_needed) {
    Add(table_->Locate(file), is_needed);
    if (const auto location = table_->LocateDeletedRows(file)) {
      Add(*location, is_needed);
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

  const lake::TablePtr& table_;
  std::unordered_map<std::string, bool> needed_;
};

bool IsHidden(std::string_view path, bool is_folder) {
  const std::string_view name = storage::NameOf(path);
  const bool is_partition = is_folder && name.find('=') != std::string_view::npos;
  return name.starts_with('.') ||
         (name.starts_with('_') && name != "_change_data" && !is_partition);
}

}  // namespace

std::vector<std::string> FindGarbage(engine::Session& session, const lake::SnapshotPtr& latest,
                                     int64_t retention_ms) {
  // It refuses a table with a writer feature that may give files a use that silt does not know.
  CheckAllowsUpkeep(*latest->table()->Begin(latest));
  const lake::TablePtr& table = latest->table();
  const int64_t cutoff_ms = NowMillis() - retention_ms;
  const int64_t unnamed_cutoff_ms = NowMillis() - std::max(retention_ms, kMillisPerHour);
  const int64_t last_read =
      session.warehouse().OldestVersionInUse(table).value_or(latest->version());

  References references(table);
  for (const schema::DataFile& file : latest->files()) {
    references.Add(file, true);
  }
  for (const schema::DataFile& file : FilesOfRebuilds(table)) {
    references.Add(file, true);
  }
  for (const schema::DataFile& file : FilesOfShallowClones(session.warehouse(), *latest)) {
    references.Add(file, true);
  }
  for (const schema::DataFile& file : latest->ReadTombstones()) {
    references.Add(file, file.timestamp_ms > cutoff_ms);
  }
  for (const auto& [version, time_ms] : latest->CommitTimes(0)) {
    const lake::Commit commit = table->ReadCommit(version);
    for (const auto* files : {&commit.adds, &commit.removes, &commit.change_files}) {
      for (const schema::DataFile& file : *files) {
        references.Add(file, version > last_read || (retention_ms > 0 && time_ms > cutoff_ms));
      }
    }
  }

  std::vector<std::string> garbage = StaleProgressFiles(*latest, unnamed_cutoff_ms, last_read);
  const auto wants = [&](std::string_view path, bool is_folder) {
    const auto is_other_table = [&] {
      const auto other = session.warehouse().TableAt(storage::JoinPath(table->root(), path));
      return table->storage().Stat(other->log_folder()).has_value();
    };
    if (path == lake::kIcebergFolder && lake::IcebergVersion(latest->metadata())) {
      return false;
    }
    return path.starts_with(kStagingPrefix) ||
           (!IsHidden(path, is_folder) && !(is_folder && is_other_table()));
  };
  const auto visit = [&](std::string_view path, const storage::FileInfo& info) {
    const std::optional<bool> is_needed = references.IsNeeded(path);
    if (is_needed ? !*is_needed : info.modified_ms() < unnamed_cutoff_ms) {
      garbage.push_back(storage::JoinPath(table->root(), path));
    }
  };
  table->storage().Walk(table->root(), {.wants = wants, .visit = visit, .follows_links = false});
  return WithIndexes(session, *table, std::move(garbage));
}

std::vector<std::string> WithIndexes(engine::Session& session, const lake::Table& table,
                                     std::vector<std::string> paths) {
  std::set<std::string, std::less<>> names;
  for (const std::string& path : paths) {
    names.emplace(storage::NameOf(path));
  }
  std::vector<std::string> all = engine::IndexesOfFiles(session, table, names);
  std::ranges::sort(paths);
  all.insert(all.end(), paths.begin(), paths.end());
  return all;
}

}  // namespace silt::table
