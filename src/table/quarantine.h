#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "table/change.h"

namespace silt::table {

inline constexpr std::string_view kQuarantineSuffix = "__quarantine";
// Its version is the last batch that wrote, negated while the earlier batches' rows are yet to go.
inline constexpr const char* kQuarantineAppId = "silt-quarantine";

inline engine::TableName QuarantineName(engine::TableName model) {
  model.back() += kQuarantineSuffix;
  return model;
}

struct Rejections {
  // Each gives any of the columns reason, record, file_path and line.
  std::vector<std::string> queries;
  // Whether all earlier rows go. In a staged rebuild, they stay until that is published.
  bool starts_over = false;
  // Whether the model may read the same row again, so that one already there is not added.
  bool may_repeat = false;
  // Whether the table is made only once there is something to reject.
  bool is_lazy = false;
};

// Stores what the batch of `change` rejected in the model's quarantine table, which is made if need
// be.
//
// This is a commit of its own, made before the model's, so it only adds rows. They carry the
// batch's number.
void Quarantine(const Change& change, const Rejections& rejections);

// Marks the rows from before a staged rebuild for SettleQuarantine to delete. It must be called
// just before the rebuild is published.
void RetireQuarantine(engine::Session& session, const lake::TablePtr& staged);

// Deletes the rows of a batch that was never committed, or those that a committed one has started
// over from. `batch` is the last that is known to be committed. It must be called before the first
// batch of a run, and after one that starts over.
void SettleQuarantine(engine::Session& session, const lake::TablePtr& table, int64_t batch);

// Gives the model's quarantine table, if it has one, the rows that it had after this batch.
void RewindQuarantine(engine::Session& session, const lake::TablePtr& table, int64_t batch);

}  // namespace silt::table
