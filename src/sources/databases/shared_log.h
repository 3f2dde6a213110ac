#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "sources/databases/lines.h"

namespace silt::sources::databases {

// A model that follows a table in a database's log.
struct LogMember {
  std::string model;
  std::vector<std::string> table;
  Exclusions exclusions;
  // Whether a table that the log cannot serve is compared instead of refused.
  bool is_replica = false;
};

// The models of one run that follow the same log. They all read it up to one end, so that their
// tables show the database at the same commit. A snapshot moves that end on, and the models that
// have stopped before then must catch up. Threads may share it once its members have been added.
class SharedLog {
 public:
  void Add(LogMember member) { members_.push_back(std::move(member)); }
  const std::vector<LogMember>& members() const { return members_; }
  bool Has(const std::string& model) const;

  // Positions are texts that are only compared for equality.
  void SetEnd(std::string position);
  void NoteStop(const std::string& model, std::string position);
  bool IsBehind(const std::string& model) const;
  // Whether every member has stopped at the end, or has failed.
  bool IsDone() const;
  void NoteFailure(const std::string& model);
  bool HasFailed(const std::string& model) const;

  // No other model waits for one that has no rows yet.
  void NoteFirstLoad(const std::string& model);
  bool IsInFirstLoad(const std::string& model) const;

  // What the logs of one sort of server share. It is made on first use.
  template <typename T>
  T& Reading() {
    const std::scoped_lock lock(mutex_);
    if (!reading_) {
      reading_ = std::make_shared<T>();
    }
    return *static_cast<T*>(reading_.get());
  }

 private:
  std::vector<LogMember> members_;
  mutable std::mutex mutex_;
  std::string end_;
  std::map<std::string, std::string> stops_;  // By model. It is empty for one that has failed.
  std::set<std::string> first_loads_;
  std::shared_ptr<void> reading_;
};

}  // namespace silt::sources::databases
