#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "base/clock.h"
#include "base/time_ranges.h"
#include "base/time_zone.h"
#include "lake/table.h"
#include "sources/source.h"

namespace silt::run {

// --start and --end, which each model reads in its own time zone.
struct Window {
  ParsedTime start;
  ParsedTime end;

  TimeRange In(const TimeZone& zone) const { return {zone.Resolve(start), zone.Resolve(end)}; }
};

// A recomputation into another table, which leaves the model's own and its source as they are.
struct Trial {
  lake::TablePtr table;
  TimeRanges intervals;
  bool takes_small_steps = false;
  std::optional<int64_t> now_micros;  // What the query sees as the time.
  Json source_schema;                 // If not null, FILES starts with it.
};

// What a model's run leaves for its next one in the same process.
struct ModelCache {
  sources::ConnectionCache connection;
  // The id of the progress record whose state files have been checked, or were just written.
  int64_t verified_record = 0;
};

// What one model is asked to do.
struct RunOptions {
  enum class Role : uint8_t {
    kRun,
    kBackfill,  // Redo the window.
    kFollow,    // Take up a backfill of a model upstream.
  };

  Role role = Role::kRun;
  std::optional<Window> window;
  // Whether a database's table is read whole, to find the rows that differ.
  bool compares = false;
  // Why the table starts over, if it does.
  std::optional<std::string> rebuild_reason;
  // What to do about a rebuild that has been staged and not published.
  enum class Unfinished : uint8_t {
    kTakeUp,    // Go on with it if this is an ordinary run, and else start it over.
    kContinue,  // Go on with it, since it was started under these very options.
    kIgnore,    // Look only at the published table.
  };
  Unfinished unfinished = Unfinished::kTakeUp;
  // Whether a table that does not exist yet is loaded in a staged log.
  bool stages_first_load = false;
  // Whether the model runs whatever its cron says: to get as far in a log as others have, or to
  // read what a purge is about to delete.
  bool is_catching_up = false;
  // Whether the source starts over while the rows stay.
  bool restarts_source = false;
  bool is_on_spark = false;
  std::optional<Trial> trial;
  // What a backfill has redone upstream that no progress record tells of, as in a preview or in a
  // table that no model writes.
  TimeRanges assumed_backfill;
  // Set if the model will soon be run again. It then waits for no failing source, and stops between
  // two batches when this says so.
  std::function<bool()> should_yield;
  std::function<void()> before_batch;  // May be null.
  // What it shares with the run's other models. Both may be null.
  std::shared_ptr<sources::databases::ClientPool> clients;
  std::shared_ptr<sources::databases::SharedLog> shared_log;
  std::shared_ptr<ModelCache> cache = std::make_shared<ModelCache>();
};

}  // namespace silt::run
