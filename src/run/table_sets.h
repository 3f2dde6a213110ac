#pragma once

#include <functional>
#include <string>
#include <vector>

#include "sources/databases/table_list.h"

namespace silt::run {

struct Step;

// Where the tables of a model's file with `tables` are looked up.
enum class TableLookup : uint8_t {
  kLastKnown,  // In the list that the last run has left.
  kAsk,        // In the database or, if that is out of reach, in that list.
  kAskAndKeep  // The same for a run, which brings the list up to date.
};

// A misspelt pattern in the source's exclude_columns would let through what it is meant to keep
// out. It asks the database for the columns of these tables.
void WarnOfUnmatchedExclusions(const project::Config& config, const project::Clause& source,
                               const std::vector<std::vector<std::string>>& tables);

// Makes the models that such a file stands for.
class ExpandedSet {
 public:
  // Unless the lookup is kLastKnown, it starts to ask the database. Throws UsageError.
  ExpandedSet(storage::Storage& storage, const project::Config& config, project::TableSet set,
              std::string text, TableLookup lookup);

  // Leaves out the names that are taken. Throws UsageError for a mistake in the file.
  std::vector<Step> MakeSteps(const project::Config& config, const project::Library& library,
                              const std::function<bool(const engine::TableName&)>& is_taken);

  sources::databases::Listing StartListing() const;
  // Whether it would make other models now: by that listing, and by the stored list.
  bool IsOutdatedBy(const std::vector<project::ListedTable>& tables) const;
  bool IsOutdated() const;

 private:
  using Entries = sources::databases::TableList::Entries;

  Entries Included(Entries entries) const;
  Entries Updated(Entries entries, const std::vector<project::ListedTable>& tables) const;
  // Returns why the database could not be asked, if it could not.
  std::optional<std::string> FindTables();

  project::TableSet set_;
  std::string text_;
  TableLookup lookup_;
  project::Connection connection_;
  std::string folder_;
  sources::databases::TableList list_;
  sources::databases::Listing listing_;
  Entries entries_;
};

}  // namespace silt::run
