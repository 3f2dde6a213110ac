#pragma once

#include "run/log/model_result.h"
#include "run/workspace.h"

namespace silt::run {

// A materialized view that another tool defines and schedules. All of its SQL is plain.
struct OutsideModel {
  engine::TableName name;
  std::string query;
  // Further properties of a MODEL header, such as "partitioned_by (day)".
  std::vector<std::string> properties;
  std::string refresh = "auto";
  // The CREATE MACRO statements that the workspace's session has run.
  std::vector<std::string> macros;
};

// Makes the view's table equal its query, in the workspace's own session. Throws if that fails.
ModelResult Refresh(Workspace& workspace, const OutsideModel& view, bool starts_over);

}  // namespace silt::run
