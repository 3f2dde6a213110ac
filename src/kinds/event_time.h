#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "kinds/kind.h"

// What the kinds that go by the time of events share. Times are in microseconds.
namespace silt::kinds {

inline constexpr const char* kTimeColumn = "__silt_time";
// Before any time that a row can have, and far enough from overflow to reckon with.
inline constexpr int64_t kNoWatermark = -(int64_t{1} << 62U);

// SQL for each item of the option, which may be a column's name in a string.
std::vector<std::string> SourceExpressions(const project::Option& option);
// Throws UsageError unless it is above 0, or is 0 and `may_be_zero`.
int64_t DurationMicros(const project::Option& option, bool may_be_zero = false);

// The options time_column, watermark, max_ahead and idle_timeout.
class EventClock {
 public:
  explicit EventClock(const project::Model& model);

  const project::Option& time_option() const { return time_; }
  // Without one, the watermark never moves.
  std::optional<int64_t> delay_micros() const { return delay_micros_; }
  // Whether partitions have gone idle since these marks, so that the watermark would move.
  bool IsDue(const Json& marks, int64_t now_micros) const;

 private:
  friend class TimedStage;

  // `waiting` are the partitions that have unread rows.
  int64_t Watermark(const Json& marks, int64_t now_micros,
                    const std::map<int64_t, bool>& waiting) const;

  std::string model_;
  project::Option time_;
  std::optional<int64_t> delay_micros_;
  int64_t ahead_micros_;
  int64_t idle_micros_;
};

// A batch with the time of each row, and the watermark before and after it.
class TimedStage : public Stage {
 protected:
  // `shape` is what the state's meaning rests on. Throws if that has changed.
  TimedStage(const EventClock& clock, const StageRequest& request, Json shape);

  // For what belongs to the shape but is known only later. Throws if it has changed.
  void Settle(const char* mark, const std::string& value, std::string_view what);
  // Rejects the rows without a time, and those that meet the condition.
  void RejectLate(const std::string& is_late);
  void SaveMarks(table::KindState& state) const { state.marks = marks_; }
  // The columns of `batch_`.
  schema::Schema HeldColumns() const;
  // What to write after FROM for the rows that were kept under this name.
  std::string Kept(const char* name, const schema::Schema& columns) const;

  engine::Session& session_;
  lake::TablePtr table_;
  table::KindState state_;
  bool has_metadata_;
  schema::Schema columns_;  // Those of the source.
  schema::DataType time_type_;
  engine::Relation batch_;  // With kTimeColumn, and _metadata if it has that.
  int64_t count_ = 0;
  int64_t old_watermark_;
  int64_t new_watermark_;

 private:
  void Read(const EventClock& clock, const StageRequest& request);
  void Advance(const EventClock& clock, const StageRequest& request);

  Json marks_;
  bool is_edited_;
  std::optional<schema::Field> metadata_;
  std::optional<int64_t> earliest_;  // Nothing if a row has no time.
};

}  // namespace silt::kinds
