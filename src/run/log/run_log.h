#pragma once

#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "run/log/model_result.h"
#include "storage/storage.h"

namespace silt::run {

inline constexpr std::string_view kErasedError = "silt purge has erased the cause";

struct LoggedRuns {
  std::vector<const ModelResult*> ended;  // Oldest first.
  std::vector<const ModelResult*> under_way;
  std::vector<std::shared_ptr<const void>> holders;  // Of the rows.
};

// silt.runs, kept as files of JSON lines so that a run with nothing to do need not open DuckDB. It
// is a report: no table's correctness rests on it. docs/storage-format.md gives the format. Any
// thread may call it.
class RunLog {
 public:
  RunLog(storage::Storage& storage, const std::string& warehouse);

  static std::string NewRunId();
  // For as long as the result lives, unfinished rows with this holder count as under way.
  std::shared_ptr<void> Hold(const std::string& holder) const;
  // Stores one run's lines, in place of those that were stored for it before.
  void Save(const std::string& run_id, std::string_view lines) const;
  // Merges the files of old runs once there are many, and sums up the oldest by day.
  void Tidy();

  // Erases the errors and the marks in text of these models' runs, which may quote rows. Throws
  // BusyError.
  void EraseErrors(const std::set<std::string>& models);

  LoggedRuns Read();
  // Stops going back once it has a row of each of these models that is not a skip.
  LoggedRuns ReadNewest(std::set<std::string> models);
  std::string Query();

 private:
  struct File;
  using Files = std::vector<std::shared_ptr<const File>>;

  std::string PathOf(std::string_view name) const;
  std::shared_ptr<const File> Load(const std::string& name) const;
  Files LoadNewestFirst(const std::function<bool(const File&)>& is_enough);
  Files LoadWithoutLeftovers();
  void Supplant(const Files& files, const std::string& name,
                const std::vector<const ModelResult*>& rows) const;
  static LoggedRuns RowsOf(const Files& files);

  storage::Storage& storage_;
  std::string folder_;
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<const File>> settled_;  // Those that will not change.
};

}  // namespace silt::run
