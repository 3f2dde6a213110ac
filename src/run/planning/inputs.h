#pragma once

#include <optional>
#include <string>
#include <vector>

#include "run/workspace.h"

namespace silt::run {

// The digests of the model's definition and of those of the views that it reads.
std::string DefinitionWithViews(Workspace& workspace, const Step& step);

// All that a model's query reads, through views too. A model without an incremental source runs
// when any of it has changed.
class Inputs {
 public:
  // Looks at the files now, so that one that changes while the query runs counts as changed.
  Inputs(Workspace& workspace, const Step& step);

  // Of the model's definition and those of the views that it reads.
  const std::string& definition() const { return definition_; }
  bool reads_clock() const { return clock_.has_value(); }
  // Whether what it reads of the clock differs between these times.
  bool SeesTimePass(int64_t then_micros, int64_t now_micros) const;
  // Has the warehouse pin the tables that no model writes as this run first saw them.
  void PinAsBefore() const;
  // A function whose value differs from run to run, if any is called.
  std::optional<std::string> volatile_call() const {
    return clock_ ? "the clock, as " + *clock_ : randomness_;
  }
  const std::optional<std::string>& randomness() const { return randomness_; }
  // The size of all that, as stored. It loads the tables' snapshots.
  int64_t Bytes() const;
  // What has changed since `marks` were taken, if anything. Reads only the tails of logs.
  std::optional<std::string> ChangeSince(const Json& marks) const;
  bool HaveFilesChanged(const Json& marks) const;
  // When the oldest commit was made that has come since, if any has.
  std::optional<int64_t> OldestUnreadMillis(const Json& marks) const;
  // For the versions that the query has read.
  Json Marks() const;

 private:
  // Takes in what the step itself reads, and returns the fingerprint of its files.
  std::string Add(const Step& step);

  Workspace& workspace_;
  std::string definition_;
  std::map<std::string, engine::TableName> tables_;
  std::string files_;
  std::vector<std::string> patterns_;
  bool has_hidden_input_ = false;
  std::optional<std::string> clock_;
  bool reads_time_of_day_ = false;
  std::optional<std::string> randomness_;
};

}  // namespace silt::run
