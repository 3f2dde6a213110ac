#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "engine/stored_views.h"
#include "lake/transaction.h"

namespace silt::engine {

// The parts of a.b or a.b.c. {"delta", path} names the table at that path, and so does
// {"iceberg", path} unless the path could be the name of a table.
using lake::TableName;

bool IsPathName(const TableName& name);
std::string DisplayName(const TableName& name);
// How progress records name the table. A path is given by its digest, so that records hold none.
std::string StoredName(const TableName& name);
// What is wrong with the name for a new table, if anything.
std::optional<std::string> NameFault(const TableName& name);

class MissingTableError : public Error {
 public:
  MissingTableError(TableName table, std::string_view message)
      : Error("{}", message), name(std::move(table)) {}
  TableName name;
};

class Warehouse;

// The oldest versions of a table that upkeep must leave to others.
struct VersionsInUse {
  std::optional<int64_t> read;  // A model has yet to read the changes after it.
  std::optional<int64_t> held;  // A branch reads its files.

  int64_t Oldest(int64_t latest) const {
    return std::min({latest, read.value_or(latest), held.value_or(latest)});
  }
};
using ReaderLookup = std::function<VersionsInUse(const Warehouse&, const lake::TablePtr&)>;

// The snapshots that a session reads, by the folders of their logs. Null stands for no table.
using Pins = std::map<std::string, lake::SnapshotPtr>;
// Whether a session with these pins must not see a snapshot yet, because that rests on a change to
// several tables of which it would see only a part.
using PrematureTest = std::function<bool(const lake::Snapshot&, const Pins&)>;

// What the sessions of a database share of the warehouse. It is filled in before any of them
// starts, and from then on only the cache of snapshots changes.
struct SharedWarehouse {
  struct View {
    TableName name;
    std::function<std::string()> query;
  };

  // Makes a name stand for a query. It hides a table of the same name.
  void DefineView(const TableName& name, std::function<std::string()> query);

  std::string root;
  std::string base_folder;  // Relative paths start here.
  std::unique_ptr<lake::Catalog> catalog;
  std::map<std::string, View> views;  // By their names in lower case.
  std::unique_ptr<StoredViews> stored_views;
  std::vector<std::string> expected;  // The tables that models will make, for errors to say so.
  // All three may be null.
  ReaderLookup reader_lookup;
  PrematureTest is_premature;
  // Tells other systems' catalogs how a table is now.
  std::function<void(const lake::Snapshot&)> announce;
  // Whether tables that ask for it are published as Iceberg tables.
  bool publishes = true;
  // Whether `reader_lookup` speaks for the project that owns the warehouse. Only then does upkeep
  // delete data files.
  bool knows_readers = false;

  std::mutex snapshots_mutex;
  // The snapshot of each table that was last loaded or committed, by the folder of its log.
  std::map<std::string, lake::SnapshotPtr> snapshots;
};

// One session's view of the warehouse: what names mean, which version of each table its statement
// or batch sees, and what it has read of them.
class Warehouse {
 public:
  explicit Warehouse(SharedWarehouse& shared) : shared_(shared) {}

  const std::string& root() const { return shared_.root; }
  const std::string& base_folder() const { return shared_.base_folder; }

  // Both give the table, or the place where it would be created.
  lake::TablePtr TableNamed(const TableName& name) const;
  lake::TablePtr TableAt(const std::string& root) const { return shared_.catalog->LoadAt(root); }
  // As a query finds it: a name without a schema is first looked for in main, and the reverse.
  TableName Resolve(const TableName& name) const;
  bool HasTable(const TableName& name) const;
  std::vector<TableName> ListTables() const { return shared_.catalog->List(); }
  std::vector<TableName> ListOutside(const TableName& schema) const {
    return shared_.catalog->ListOutside(schema);
  }
  // Deletes the table with its files. Throws if it lies outside the warehouse.
  void Drop(const TableName& name) const;

  // The table as it was when first asked for since Refresh, or null if there is none.
  lake::SnapshotPtr Pinned(const lake::TablePtr& table);
  // The same, but throws if there is none.
  lake::SnapshotPtr Require(const TableName& name);
  [[noreturn]] void FailMissing(const TableName& name) const;
  // Moves on to a version that was just committed, of which nothing has been read yet.
  void Pin(const lake::SnapshotPtr& snapshot);
  // Frees what is kept of a table that will not be read again.
  void Forget(const lake::Table& table);
  // Forgets what was read. Tables that have changed are read again when next asked for.
  void Refresh();

  // Scans report here which files they could not rule out, for conflict detection.
  void RecordRead(const lake::Table& table, lake::ReadSet read);
  lake::ReadSet ReadsOf(const lake::Table& table) const;

  // Makes a name stand for a query, in this session and for as long as the result lives.
  [[nodiscard]] std::shared_ptr<void> Shadow(const TableName& name, std::string query);
  std::optional<std::string> ViewQuery(const TableName& name) const;
  bool HasView(const TableName& name) const;
  std::vector<TableName> ListViews() const;
  // Whether the project gives the name to a model, stored or not.
  bool IsModel(const TableName& name) const;
  // A model or a table of the same name hides such a view. After a write, call Refresh.
  const StoredViews& stored_views() const { return *shared_.stored_views; }

  VersionsInUse FindVersionsInUse(const lake::TablePtr& table) const;

 private:
  const SharedWarehouse::View* FindView(const TableName& name) const;

  SharedWarehouse& shared_;
  std::map<std::string, SharedWarehouse::View> shadows_;
  // The stored views that were asked for since Refresh. Nothing stands for no view.
  mutable std::map<std::string, std::optional<SharedWarehouse::View>> pinned_views_;
  Pins pins_;
  std::map<std::string, std::vector<lake::ReadSet>> reads_;  // By the folder of the table's log.
  mutable std::mutex reads_mutex_;                           // Scans report from DuckDB's threads.
};

// The names that a query tries for this one, in order.
std::vector<TableName> Spellings(const TableName& name);

}  // namespace silt::engine
