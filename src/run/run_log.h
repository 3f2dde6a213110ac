#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "sources/source.h"
#include "storage/storage.h"

namespace silt::run {

enum class Status : uint8_t { kChanged, kUnchanged, kFailed, kSkipped };
const char* NameOf(Status status);

// A failure whose message begins with its place in the project.
class PlacedError : public Error {
 public:
  using Error::Error;
};

// What one run did to one model: a row of silt.runs.
struct ModelResult {
  std::string run_id;
  std::string model;
  int64_t started_micros = 0;
  double seconds = 0;
  Status status = Status::kUnchanged;
  bool is_full = false;
  std::string reason;
  sources::BatchCounts source;
  table::RowCounts rows;
  // How many rows broke each constraint or audit.
  std::map<std::string, int64_t> violations;
  std::optional<int64_t> version;
  Json progress;
  std::string error;
  ExitCode exit_code = ExitCode::kDone;
  bool has_committed = false;
  bool has_more = false;  // Whether it has yielded before it was done.

  Json ToJson() const;
};

// silt.runs, kept as files of JSON lines so that a run with nothing to do need not open DuckDB. It
// is a report: no table's correctness rests on it.
class RunLog {
 public:
  RunLog(storage::Storage& storage, const std::string& warehouse);

  static std::string NewRunId();
  // Stores the results of one run so far, in place of what was stored for it before.
  void Save(const std::vector<ModelResult>& results) const;
  // Merges the files of old runs once there are many.
  void Tidy() const;
  std::string Query() const;

 private:
  std::vector<std::string> NamesEndingIn(std::string_view ending) const;
  // A file that is gone counts as empty.
  std::vector<std::string> ReadFiles(const std::vector<std::string>& names) const;

  storage::Storage& storage_;
  std::string folder_;
};

}  // namespace silt::run
