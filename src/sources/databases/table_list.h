#pragma once

#include <future>
#include <string>
#include <vector>

#include "project/table_set.h"
#include "sources/source.h"

namespace silt::sources::databases {

using Listing = std::shared_future<FoundTables>;

// Asks on a thread of its own, which a server that hangs may keep for good.
Listing StartListing(const project::Connection& connection, const std::string& base_folder);

// Those of the patterns that match no column of these tables.
std::vector<std::string> UnmatchedColumns(const project::Connection& connection,
                                          const std::string& base_folder,
                                          const std::vector<std::vector<std::string>>& tables,
                                          std::vector<std::string> patterns);

// The tables that a TableSet had when its database was last asked, as a file in the warehouse.
// Losing it only forgets which of them were dropped.
class TableList {
 public:
  struct Entry {
    project::ListedTable table;
    bool is_dropped = false;
  };
  using Entries = std::map<std::vector<std::string>, Entry>;  // By the table's name.

  TableList(storage::Storage& storage, const project::Config& project,
            const project::TableSet& set);

  // Nothing if there is no list yet.
  std::optional<Entries> Read() const;
  void Write(const Entries& entries) const;
  void Forget(const std::vector<std::string>& table) const;
  // See SurveyRequest.
  std::string SurveyPath() const;
  static std::string Digest(const Entries& entries);

 private:
  storage::Storage& storage_;
  std::string path_;
};

// For the model of a table that has been dropped. It reads nothing, and has the database keep
// nothing for it any more. Dropping the model takes the table off the list.
std::unique_ptr<Source> MakeDroppedSource(std::unique_ptr<Source> source, std::string model,
                                          TableList list, std::vector<std::string> table);
// For a model that cannot tell which table is its own.
std::unique_ptr<Source> MakeFailingSource(std::unique_ptr<Source> source, std::string message);

}  // namespace silt::sources::databases
