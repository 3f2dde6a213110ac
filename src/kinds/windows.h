#pragma once

#include <memory>

#include "kinds/event_time.h"

namespace silt::kinds {

enum class OutputMode : uint8_t { kAppend, kUpdate, kComplete };

struct WindowRule {
  project::Model model;
  OutputMode mode = OutputMode::kAppend;
  // Either the first two are above 0, or the last.
  int64_t size_micros = 0;
  int64_t slide_micros = 0;
  int64_t gap_micros = 0;
};

// The rows of open windows are kept as they came, so that any aggregate can be run on them. The
// query gets all rows of the windows that the batch closes or, if the table shows open ones too,
// that it changes.
class WindowStage : public TimedStage {
 protected:
  WindowStage(const WindowRule& rule, const EventClock& clock, const StageRequest& request);

  // `rows` gives HeldColumns, __silt_start and __silt_end.
  void Offer(const std::string& rows);
  // The batch's rows that meet the condition, as HeldColumns.
  std::string Fresh(const std::string& condition) const;
  std::string Open() const { return Kept("rows", HeldColumns()); }
  // Adds rows to those kept, of which any before `first_needed` may go.
  void Keep(table::Change& change, table::KindState& state, const std::string& rows,
            int64_t first_needed) const;

  // Puts the query's rows in place of those of the table that meet the condition.
  static table::RowCounts Replace(table::Change& change, const Rows& rows,
                                  const std::string& condition);
  std::string AsTime(const std::string& micros) const;

  const WindowRule& rule_;
  // The table's columns for window_start and window_end, as SQL, if the query passes them on.
  std::optional<std::string> stored_start_;
  std::optional<std::string> stored_end_;
};

std::unique_ptr<Stage> StageFixedWindows(const WindowRule& rule, const EventClock& clock,
                                         const StageRequest& request);
std::unique_ptr<Stage> StageSessions(const WindowRule& rule, const EventClock& clock,
                                     const StageRequest& request);

// The start of the first fixed window that ends after the watermark. Only rows from there on are in
// an open window.
int64_t FirstOpenStart(int64_t watermark, int64_t size_micros, int64_t slide_micros);

}  // namespace silt::kinds
