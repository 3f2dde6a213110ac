#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "project/connection.h"

namespace YAML {  // NOLINT(readability-identifier-naming): the library's own.
class Node;
}

namespace silt::project {

// An entry of `alerts` in silt.yaml: who is told, and of what.
struct AlertTarget {
  Setting webhook;               // Its URL is a secret.
  std::vector<Setting> command;  // A program and its arguments, if there is no webhook.
  // Among failure, blocked, unreachable, stale, zero_rows, schema_change and rejected_rows.
  std::set<std::string> conditions;
  std::vector<std::string> selectors;  // None for all models.
  std::optional<int64_t> zero_rows_ms;
  std::optional<double> rejected_share;
  int line = 0;
};

// Throws UsageError.
std::vector<AlertTarget> ReadAlertTargets(const YAML::Node& list);

}  // namespace silt::project
