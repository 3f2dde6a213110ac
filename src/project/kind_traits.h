#pragma once

#include <cstdint>
#include <optional>

namespace silt::project {

// How the rows of a batch meet those of the table.
enum class WriteMode : uint8_t {
  kNone,    // The model is a view, and stores nothing.
  kAppend,  // They are added.
  // They change rows by key. Change rows are applied, and their two extra columns are not stored.
  kUpsert,
  kUpdateWindows,     // They change the rows of their windows in place.
  kReplaceGroups,     // They take the place of all rows of the groups that they belong to.
  kReplaceIntervals,  // They take the place of all rows of the batch's intervals.
  kReplaceTable,      // Each run gives all rows, and the table is emptied for them.
  // The table equals the query after each run, and the kind decides how much of that to run.
  kMirrorQuery,
};

// What a kind does with the time at which a row happened.
enum class EventTime : uint8_t {
  kIgnored,
  kWatermark,  // Rows that come too late go to the quarantine table.
  kWindows,    // Beyond that, the query's aggregates also see the rows of earlier batches.
};

// What writing a finished interval again does.
enum class Redo : uint8_t {
  kRepeatsRows,
  kReplacesRows,
  kOverwritesLaterRows,  // So the later intervals must be written again too.
};

// All that the planner and a source may know of a model's kind.
struct KindTraits {
  WriteMode mode = WriteMode::kAppend;
  EventTime event_time = EventTime::kIgnored;
  // A key that a batch lacks is gone.
  bool deletes_missing = false;
  // It makes its table equal to a database's, whose source says what identifies a row.
  bool takes_source_key = false;
  // The table is history that its inputs cannot give again. Only the user may have it rebuilt.
  bool keeps_history = false;
  // It has a row for each version of a key.
  bool keeps_versions = false;
  // Each file of its source is a complete export, of which a part would give wrong rows.
  bool reads_exports = false;
  // It can have Spark run its query and write its rows.
  bool runs_on_spark = false;
  // Why the table may depend on how its input was cut into batches, if it may.
  const char* batch_dependence = nullptr;
  Redo redo = Redo::kRepeatsRows;
  // Both count intervals.
  int64_t lookback = 0;
  std::optional<int64_t> batch_size;

  bool stores_rows() const { return mode != WriteMode::kNone; }
  bool is_keyed() const { return mode == WriteMode::kUpsert; }
  bool replaces_groups() const { return mode == WriteMode::kReplaceGroups; }
  bool replaces_intervals() const { return mode == WriteMode::kReplaceIntervals; }
  bool replaces_table() const { return mode == WriteMode::kReplaceTable; }
  bool mirrors_query() const { return mode == WriteMode::kMirrorQuery; }
  // Whether it only adds rows, each of which stands for itself.
  bool only_appends() const { return mode == WriteMode::kAppend && !gathers_across_batches(); }
  bool changes_single_rows() const {
    return is_keyed() || mirrors_query() || mode == WriteMode::kUpdateWindows;
  }
  bool has_watermark() const { return event_time != EventTime::kIgnored; }
  bool gathers_across_batches() const { return event_time == EventTime::kWindows; }
  // Whether a batch stands for all rows of its groups, or for all rows that there are.
  bool needs_whole_batches() const { return replaces_groups() || deletes_missing; }
  // Whether the table holds only the source's current rows, so that loading them again loses
  // nothing.
  bool mirrors_source() const { return is_keyed() && !keeps_history && !keeps_versions; }
  // Whether it places an event that comes late among those that came before.
  bool takes_late_events() const { return keeps_versions && !keeps_history; }
};

}  // namespace silt::project
