#pragma once

#include <chrono>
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
  // Unless the lookup is kLastKnown, it starts to ask the source. Throws UsageError.
  ExpandedSet(storage::Storage& storage, const project::Config& config,
              const project::Library& library, project::TableSet set, std::string text,
              TableLookup lookup);

  // Leaves out the names that are taken. Throws UsageError for a mistake in the file.
  std::vector<Step> MakeSteps(const project::Config& config, const project::Library& library,
                              const std::function<bool(const engine::TableName&)>& is_taken);

  // Messages are read for no longer than `patience`.
  sources::databases::Listing StartListing(
      std::optional<std::chrono::seconds> patience = std::chrono::seconds(5)) const;
  // Whether it would make other models now: by that listing, and by the stored list.
  bool IsOutdatedBy(const sources::FoundTables& found) const;
  bool IsOutdated() const;

 private:
  using Entries = sources::databases::TableList::Entries;

  Entries Included(Entries entries) const;
  Entries Updated(Entries entries, const std::vector<project::ListedTable>& tables) const;
  Step MakeStepFor(const project::ListedTable& table, const project::Library& library) const;
  // Returns why the source could not be asked, or why there may be more tables.
  std::optional<std::string> FindTables();
  // What keeps the file from having the tables that it asks for, if anything does.
  std::optional<std::string> WhatIsMissing(const std::optional<std::string>& fault) const;

  storage::Storage& storage_;
  project::TableSet set_;
  std::string text_;
  TableLookup lookup_;
  project::Connection connection_;
  std::string folder_;
  sources::databases::TableList list_;
  sources::databases::Listing listing_;
  Entries entries_;
  // For a set that reads events: the source that finds its tables, and what has kept it from that.
  std::shared_ptr<const sources::Source> surveyor_;
  std::optional<std::string> survey_fault_;
};

}  // namespace silt::run
