#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "delta/snapshot.h"
#include "delta/transaction.h"

namespace silt::engine {

// The parts of a.b or a.b.c. {"delta", path} names the table at that path.
using TableName = std::vector<std::string>;

bool IsPathName(const TableName& name);
std::string DisplayName(const TableName& name);
// What is wrong with the name for a new table, if anything.
std::optional<std::string> NameFault(const TableName& name);

class MissingTableError : public Error {
 public:
  MissingTableError(TableName table, std::string_view message)
      : Error("{}", message), name(std::move(table)) {}
  TableName name;
};

// What table names mean, and which version of each table the current statement or batch sees.
class Warehouse {
 public:
  // Relative paths start at `base_folder`.
  Warehouse(storage::Storage& storage, delta::CheckpointCodec& codec, std::string root,
            std::string base_folder);

  const std::string& root() const { return root_; }
  const std::string& base_folder() const { return base_folder_; }

  // The log where the table lies, or would lie. Folders match whatever their letter case.
  delta::Log LogOf(const TableName& name) const;
  // As a query finds it: a name without a schema is first looked for in main, and the reverse.
  TableName Resolve(const TableName& name) const;
  bool HasTable(const TableName& name) const;
  std::vector<TableName> ListTables() const;

  // The table as it was when first asked for since Refresh, or null if there is none.
  delta::SnapshotPtr Pinned(const delta::Log& log);
  // The same, but throws if there is none.
  delta::SnapshotPtr Require(const TableName& name);
  [[noreturn]] void FailMissing(const TableName& name) const;
  // Moves on to a version that was just committed, of which nothing has been read yet.
  void Pin(delta::SnapshotPtr snapshot);
  // Forgets what was read. Tables that have changed are read again when next asked for.
  void Refresh();

  // Scans report here which files they could not rule out, for conflict detection.
  void RecordRead(const std::string& table_root, delta::ReadSet read);
  delta::ReadSet ReadsOf(const std::string& table_root) const;

  // A name that stands for a query. It hides a table of the same name.
  void DefineView(const TableName& name, std::function<std::string()> query);
  // The same for as long as the result lives, after which the name means what it meant before.
  [[nodiscard]] std::shared_ptr<void> Shadow(const TableName& name, std::string query);
  std::optional<std::string> ViewQuery(const TableName& name) const;
  bool HasView(const TableName& name) const;
  std::vector<TableName> ListViews() const;

  // Names a table that a model will make, so that an error can say so.
  void Expect(const TableName& name) { expected_.push_back(DisplayName(name)); }

  // The oldest version of a table that a model has yet to read changes from. Upkeep keeps it whole.
  using ReaderLookup = std::function<std::optional<int64_t>(const delta::Log&)>;
  void SetReaderLookup(ReaderLookup lookup) { reader_lookup_ = std::move(lookup); }
  std::optional<int64_t> OldestVersionInUse(const delta::Log& log) const;

 private:
  struct Cached {
    delta::SnapshotPtr snapshot;
    bool pinned = false;
  };
  struct View {
    TableName name;
    std::function<std::string()> query;
  };

  std::string FindFolder(const TableName& name) const;
  void CollectTables(TableName& prefix, std::vector<TableName>& tables) const;

  storage::Storage& storage_;
  delta::CheckpointCodec& codec_;
  std::string root_;
  std::string base_folder_;
  std::map<std::string, Cached> snapshots_;
  std::map<std::string, View> views_;
  std::vector<std::string> expected_;
  ReaderLookup reader_lookup_;
  mutable std::mutex reads_mutex_;
  mutable std::map<std::string, delta::Log::ListedVersion> listed_;
  mutable std::set<std::string> folders_seen_;  // In an object store, where asking is dear.
  std::map<std::string, std::vector<delta::ReadSet>> reads_;
};

// The names that a query tries for this one, in order.
std::vector<TableName> Spellings(const TableName& name);

}  // namespace silt::engine
