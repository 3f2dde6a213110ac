#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/error.h"
#include "sources/source.h"

namespace silt::run {

enum class Status : uint8_t { kChanged, kUnchanged, kFailed, kSkipped };
const char* NameOf(Status status);

// A failure whose message begins with its place in the project.
class PlacedError : public Error {
 public:
  using Error::Error;
};

inline constexpr const char* kRunColumns =
    "run_id TEXT, model TEXT, started_at TIMESTAMPTZ, seconds DOUBLE, status TEXT, strategy TEXT, "
    "reason TEXT, rows_read BIGINT, rows_inserted BIGINT, rows_updated BIGINT, rows_deleted "
    "BIGINT, "
    "rows_rejected BIGINT, rows_rescued BIGINT, version BIGINT, progress TEXT, error TEXT, "
    "violations TEXT, rows_written BIGINT, rows_unchanged BIGINT, rows_filtered BIGINT, "
    "rows_unreadable BIGINT, schema_change TEXT, runs BIGINT, rows_waiting BIGINT";

// What one run did to one model: a row of silt.runs.
struct ModelResult {
  std::string run_id;
  std::string model;
  int64_t started_micros = 0;
  double seconds = 0;
  // By the real clock, which orders the rows of runs that overlap. Only the log has it.
  int64_t logged_micros = 0;
  int64_t runs = 1;  // More in a row that sums up several.
  Status status = Status::kUnchanged;
  bool is_full = false;
  std::string reason;
  sources::BatchCounts source;
  int64_t unreadable = 0;  // Rejected before they could become rows of @source.
  int64_t filtered = 0;    // How many fewer rows the query gave than it read.
  table::RowCounts rows;
  // How many rows broke each constraint or audit.
  std::map<std::string, int64_t> violations;
  std::string schema_change;
  std::optional<int64_t> version;
  Json progress;
  std::string error;
  // The rest is not stored.
  ExitCode exit_code = ExitCode::kDone;
  int64_t batches = 0;     // How many it has committed, or staged.
  bool is_staged = false;  // Whether it has left a rebuild that is not published yet.
  bool has_more = false;   // Whether it has yielded before it was done.

  bool has_committed() const { return batches > 0; }
  // How many rows of the source wait for a match after the run.
  int64_t waiting() const { return Member<int64_t>(progress, "waiting").value_or(0); }
  // Takes in the other's counts of rows and violations, and its schema change.
  void Add(const ModelResult& other);
  // Becomes the later row, with the sums of both.
  void Absorb(const ModelResult& later);
  Json ToJson() const;
  // Throws Json::exception.
  static ModelResult FromJson(const Json& row);
};

// As in "3 inserted, 1 rejected (2 files)".
std::string Describe(const ModelResult& result);

}  // namespace silt::run
