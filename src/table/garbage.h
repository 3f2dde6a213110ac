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

// Which files the log names, and which of them are still needed. A path in the log may also reach a
// file through a link, or be from before the table was moved.
class FileReferences {
 public:
  // Starts with those that are needed whatever history is given up: the files of this version, of
  // the newest, of rebuilds and of shallow clones.
  FileReferences(const engine::Warehouse& warehouse, const lake::Snapshot& snapshot);

  // A file that one call needs stays needed.
  void Add(const schema::DataFile& file, bool is_needed);
  void Add(const lake::Commit& commit, bool is_needed);
  // Takes a location, or a path from the root. Nothing for a file that has not been named.
  std::optional<bool> IsNeeded(std::string_view path) const;

 private:
  bool IsLinkedTo(const std::string& name, const std::string& location) const;

  lake::TablePtr table_;
  // By the name of a file, whether it is needed: at each location in the table, and anywhere else.
  std::unordered_map<std::string, std::map<std::string, bool>> inside_;
  std::unordered_map<std::string, bool> outside_;
  // By name, those of the needed files, once they have been asked for.
  mutable std::unordered_map<std::string, std::set<uint64_t>> inodes_;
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
