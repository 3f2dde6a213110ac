#pragma once

#include <functional>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "engine/session.h"

// What VACUUM, the sweep after a log's expiry and a purge share: finding a table's files, telling
// which are needed, and deleting the others.
namespace silt::table {

// Begins the names of the folders in a table's own that another engine works in. While it does,
// they are tables too.
inline constexpr const char* kStagingPrefix = "silt-staged-";

// Which files the log names, and which of them are still needed. They go by name alone, since a
// path in the log may reach the same file through a link or from before the table was moved.
class FileReferences {
 public:
  // Starts with those that are needed whatever history is given up: the files of this version, of
  // the newest, of rebuilds and of shallow clones.
  FileReferences(const engine::Warehouse& warehouse, const lake::Snapshot& snapshot);

  // A file that one call needs stays needed.
  void Add(const schema::DataFile& file, bool is_needed);
  void Add(const lake::Commit& commit, bool is_needed);
  // Nothing for a file that has not been named.
  std::optional<bool> IsNeeded(std::string_view path) const;

 private:
  lake::TablePtr table_;
  std::unordered_map<std::string, bool> needed_;
};

// Where the file and its deletion vector lie.
std::vector<std::string> LocationsOf(const lake::Table& table, const schema::DataFile& file);

// Visits what may be a data file of the table, by its path from the root. Returns the locations of
// the folders that it has entered, each after those inside it.
std::vector<std::string> WalkDataFiles(
    const engine::Warehouse& warehouse, const lake::Snapshot& latest,
    const std::function<void(std::string_view path, const storage::FileInfo& info)>& visit);

// These files of the table, with the indexes that hold their values and the Iceberg metadata that
// names them. Unless `is_dry_run`, Iceberg's readers are led to none of them any more.
std::vector<std::string> WithDerivedFiles(engine::Session& session, const lake::SnapshotPtr& latest,
                                          std::vector<std::string> paths, bool is_dry_run);

struct FileTally {
  int64_t count = 0;
  int64_t bytes = 0;
};
FileTally Measure(storage::Storage& storage, const std::vector<std::string>& paths);
void DeleteFiles(storage::Storage& storage, const std::vector<std::string>& paths);

}  // namespace silt::table
