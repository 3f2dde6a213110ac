#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "run/workspace.h"

// A model's logic is the part of its definition that decides its rows. An incremental model applies
// an edit to later rows only, so its table may hold rows of several logics.
namespace silt::run {

// Progress::logic.
struct Logic {
  std::string digest;  // Of the last batch's. It is empty in a record that has not noted it.
  // Set while rows of an earlier logic remain: the first version that followed this one.
  std::optional<int64_t> since_version;
  TimeRanges old_intervals;  // If the kind replaces intervals, those that hold such rows.

  static Logic FromJson(const Json& json);
  Json ToJson() const;
};

// It covers the views and macros that the query uses. Descriptions, layout, audits, schedules and
// the sizes of batches are no part of it.
std::string LogicDigest(const Pipeline& pipeline, const Step& step);

// Whether the last batch followed another logic than the model has now.
bool HasOtherLogic(const Pipeline& pipeline, const Step& step, const table::Progress& progress);

// The logic to commit with a change that follows `progress`. `keeps_rows` is false if the batch has
// computed all rows anew.
Logic LogicAfter(const Pipeline& pipeline, const Step& step, const table::Progress& progress,
                 const table::Change& change, bool keeps_rows,
                 const std::optional<TimeRange>& interval);

// Unless all rows follow the model's logic: the version from which on the table does. That is the
// next one if no batch has come since the edit. `version` is the table's newest.
std::optional<int64_t> MixedSince(const Pipeline& pipeline, const Step& step,
                                  const table::Progress& progress, int64_t version);
std::string DescribeMixedLogic(const std::string& model, int64_t since_version);

// Notes that the table's older rows may stay as they are. Returns false if it has none such.
bool AcceptMixedLogic(Workspace& workspace, const Step& step);

}  // namespace silt::run
