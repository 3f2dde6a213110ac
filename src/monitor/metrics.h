#pragma once

#include <string>
#include <vector>

#include "monitor/status.h"

namespace silt::monitor {

// In Prometheus's text format. Its counters are sums over the whole run log.
std::string MetricsOf(run::Workspace& workspace, const std::vector<ModelStatus>& models);
// For a project that has one.
std::string MetricsOfMistake(run::Workspace& workspace);

}  // namespace silt::monitor
