#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "run/workspace.h"

// How a project is doing. Nothing here writes to a table.
namespace silt::monitor {

// What a model has yet to take in.
struct Backlog {
  sources::Pending pending;
  std::optional<std::string> fault;  // Why that cannot be told.
};

struct TableSize {
  int64_t rows = 0;
  int64_t live_bytes = 0;   // Of the data files of its newest version.
  int64_t total_bytes = 0;  // Of everything in its folder.
};

// Why a model keeps its dependants from running.
enum class Obstacle : uint8_t { kFailed, kHasNoTable };

inline constexpr const char* kStatusColumns =
    "model TEXT, kind TEXT, state TEXT, stale BOOLEAN, running BOOLEAN, last_run_at TIMESTAMPTZ, "
    "last_status TEXT, error TEXT, last_rows_at TIMESTAMPTZ, freshness_seconds DOUBLE, version "
    "BIGINT, mark TEXT, pending TEXT, pending_items BIGINT, pending_bytes BIGINT, lag_seconds "
    "DOUBLE, retained_log_bytes BIGINT, source_error TEXT, rows_waiting BIGINT, "
    "mixed_since_version BIGINT, states TEXT[], blocked_by TEXT[], blocked_reason TEXT, live_rows "
    "BIGINT, live_bytes BIGINT, total_bytes BIGINT";

struct ModelStatus {
  const run::Step* step = nullptr;
  std::string model;
  int64_t now_micros = 0;
  std::optional<run::ModelResult> last;  // Its newest row in the run log.
  // From the newest row that is not a skip, or from its table if that cannot be read.
  std::optional<std::string> failure;
  bool is_running = false;
  std::optional<int64_t> version;
  Json mark;
  std::optional<int64_t> fed_micros;  // When it last got new rows.
  std::optional<int64_t> built_micros;
  std::optional<int64_t> mixed_since_version;  // See run::MixedSince.
  bool is_stale = false;
  // The models upstream that hold it up, and that nothing holds up themselves.
  std::map<std::string, Obstacle> blocked_by;
  // It names those, or else says why its last run skipped it. Nothing unless it is blocked.
  std::optional<std::string> blocked_reason;
  // Says that its folder of files, or its table in a database, no longer exists.
  std::optional<std::string> missing_source;
  std::optional<Backlog> backlog;
  std::optional<TableSize> size;

  // All that hold of failed, stale, running, dropped, unreachable, blocked and mixed, in this
  // order. If none does, it is new or ok.
  std::vector<std::string> states() const;
  // Why its input cannot be looked at.
  std::optional<std::string> source_error() const;
  // How long the oldest pending input has waited.
  std::optional<double> lag_seconds() const;
  Json ToJson() const;
};

// Of the selected models, each after those that it reads, without backlogs and sizes. It reads the
// tails of logs. Throws UsageError if the project has a mistake.
std::vector<ModelStatus> StatusOf(run::Workspace& workspace,
                                  const std::vector<std::string>& selectors);
// The same for a caller that has the graph of the workspace's steps. It looks for no mistakes.
std::vector<ModelStatus> StatusOf(run::Workspace& workspace, const project::Graph& graph,
                                  const std::vector<std::string>& selectors);

// It asks the source, which may hang. BacklogProber guards against that.
Backlog BacklogOf(run::Workspace& workspace, const run::Step& step);

// A summary of progress in a few words, as in "files 3".
std::string ShowMark(const Json& mark);
// "2024-01-15 10:00:00"
std::string ShowTime(int64_t micros);

}  // namespace silt::monitor
