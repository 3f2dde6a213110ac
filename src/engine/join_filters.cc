#include "engine/join_filters.h"

#include <set>

#include "duckdb/optimizer/optimizer_extension.hpp"
#include "duckdb/planner/operator/logical_comparison_join.hpp"
#include "duckdb/planner/operator/logical_distinct.hpp"
#include "duckdb/planner/operator/logical_get.hpp"

namespace silt::engine {
namespace {

using duckdb::LogicalOperator;
using duckdb::LogicalOperatorType;

struct FilterTargets {
  std::set<const duckdb::DynamicTableFilterSet*> open;
  std::set<const duckdb::DynamicTableFilterSet*> fenced;
};

bool ChoosesAmongRows(const LogicalOperator& step) {
  return step.type == LogicalOperatorType::LOGICAL_LIMIT ||
         step.type == LogicalOperatorType::LOGICAL_TOP_N ||
         (step.type == LogicalOperatorType::LOGICAL_DISTINCT &&
          step.Cast<duckdb::LogicalDistinct>().distinct_type == duckdb::DistinctType::DISTINCT_ON);
}

FilterTargets FenceBelow(LogicalOperator& step) {
  FilterTargets targets;
  for (const auto& child : step.children) {
    FilterTargets below = FenceBelow(*child);
    targets.open.merge(below.open);
    targets.fenced.merge(below.fenced);
  }
  if (step.type == LogicalOperatorType::LOGICAL_GET) {
    targets.open.insert(step.Cast<duckdb::LogicalGet>().dynamic_filters.get());
  } else if (ChoosesAmongRows(step)) {
    targets.fenced.merge(targets.open);
  } else if (step.type == LogicalOperatorType::LOGICAL_COMPARISON_JOIN) {
    if (const auto& pushdown = step.Cast<duckdb::LogicalComparisonJoin>().filter_pushdown) {
      std::erase_if(pushdown->probe_info, [&](const duckdb::JoinFilterPushdownFilter& filter) {
        return targets.fenced.contains(filter.dynamic_filters.get());
      });
    }
  }
  return targets;
}

}  // namespace

void FenceJoinFilters(duckdb::DBConfig& config) {
  duckdb::OptimizerExtension extension;
  extension.optimize_function = [](duckdb::OptimizerExtensionInput& /*input*/,
                                   duckdb::unique_ptr<LogicalOperator>& plan) {
    FenceBelow(*plan);
  };
  duckdb::OptimizerExtension::Register(config, std::move(extension));
}

}  // namespace silt::engine
