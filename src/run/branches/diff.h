#pragma once

#include <string>
#include <vector>

#include "run/workspace.h"
#include "table/snapshot_diff.h"

namespace silt::run {

// How a model's table in a branch differs from the warehouse's.
struct ModelDiff {
  std::string model;
  // The first that holds of: view, failed, unfinished, new, differs, equal.
  std::string state;
  // The version of the warehouse's table that it is compared with. That is the one from the time of
  // the branch's last run, so that rows which have come since do not show.
  std::optional<int64_t> compared_version;
  table::SnapshotDiff rows;

  Json ToJson() const;
};

inline constexpr const char* kDiffColumns =
    "model TEXT, state TEXT, compared_version BIGINT, column_changes TEXT[], \"key\" TEXT[], "
    "rows_before "
    "BIGINT, rows_after BIGINT, added BIGINT, removed BIGINT, changed BIGINT, changed_columns "
    "TEXT, samples TEXT";

// For those of the selected models that the workspace's branch has.
std::vector<ModelDiff> DiffModels(Workspace& workspace, const std::vector<std::string>& selectors,
                                  int sample_count);

}  // namespace silt::run
