#pragma once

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

inline constexpr const char* kStatusColumns =
    "model TEXT, kind TEXT, state TEXT, stale BOOLEAN, running BOOLEAN, last_run_at TIMESTAMPTZ, "
    "last_status TEXT, error TEXT, last_rows_at TIMESTAMPTZ, freshness_seconds DOUBLE, version "
    "BIGINT, mark TEXT, pending TEXT, pending_items BIGINT, pending_bytes BIGINT, lag_seconds "
    "DOUBLE, retained_log_bytes BIGINT, source_error TEXT, rows_waiting BIGINT, "
    "mixed_since_version BIGINT";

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
  std::optional<Backlog> backlog;

  // The first that holds of failed, stale, running, dropped, blocked, mixed, new and ok.
  const char* state() const;
  // How long the oldest pending input has waited.
  std::optional<double> lag_seconds() const;
  Json ToJson() const;
};

// Of the selected models, each after those that it reads, without backlogs. It reads the tails of
// logs. Throws UsageError if the project has a mistake.
std::vector<ModelStatus> StatusOf(run::Workspace& workspace,
                                  const std::vector<std::string>& selectors);

// It asks the source, which may hang. BacklogProber guards against that.
Backlog BacklogOf(run::Workspace& workspace, const run::Step& step);

// A summary of progress in a few words, as in "files 3".
std::string ShowMark(const Json& mark);
// "2024-01-15 10:00:00"
std::string ShowTime(int64_t micros);

}  // namespace silt::monitor
