#include "engine/parquet_mends.h"

#include <algorithm>

#include "duckdb/planner/filter/conjunction_filter.hpp"
#include "duckdb/planner/filter/constant_filter.hpp"
#include "duckdb/planner/filter/optional_filter.hpp"
#include "duckdb/planner/operator/logical_comparison_join.hpp"
#include "duckdb/planner/operator/logical_get.hpp"

namespace silt::engine {
namespace {

bool MisleadsBloomFilter(const duckdb::LogicalType& type) {
  return type.id() == duckdb::LogicalTypeId::BLOB || type.IsFloating();
}

void EqualitiesToRanges(duckdb::unique_ptr<duckdb::TableFilter>& filter) {
  using duckdb::ExpressionType;
  if (auto* optional = dynamic_cast<duckdb::OptionalFilter*>(filter.get())) {
    EqualitiesToRanges(optional->child_filter);
  } else if (auto* conjunction = dynamic_cast<duckdb::ConjunctionFilter*>(filter.get())) {
    std::ranges::for_each(conjunction->child_filters, EqualitiesToRanges);
  } else if (const auto* test = dynamic_cast<duckdb::ConstantFilter*>(filter.get());
             test != nullptr && test->comparison_type == ExpressionType::COMPARE_EQUAL &&
             MisleadsBloomFilter(test->constant.type())) {
    auto range = duckdb::make_uniq<duckdb::ConjunctionAndFilter>();
    for (const auto bound : {ExpressionType::COMPARE_GREATERTHANOREQUALTO,
                             ExpressionType::COMPARE_LESSTHANOREQUALTO}) {
      range->child_filters.push_back(
          duckdb::make_uniq<duckdb::ConstantFilter>(bound, test->constant));
    }
    filter = std::move(range);
  }
}

}  // namespace

void HideTextStatistics(duckdb::LogicalOperator& step, bool hides) {
  if (step.type == duckdb::LogicalOperatorType::LOGICAL_AGGREGATE_AND_GROUP_BY) {
    hides = std::ranges::any_of(step.expressions, [](const auto& aggregate) {
      return aggregate->return_type.InternalType() == duckdb::PhysicalType::VARCHAR;
    });
  } else if (hides && step.type == duckdb::LogicalOperatorType::LOGICAL_GET) {
    step.Cast<duckdb::LogicalGet>().function.get_partition_stats = nullptr;
  }
  for (const auto& child : step.children) {
    HideTextStatistics(*child, hides);
  }
}

void AvoidBloomFilters(duckdb::LogicalOperator& step) {
  if (step.type == duckdb::LogicalOperatorType::LOGICAL_GET) {
    for (auto& [column, filter] : step.Cast<duckdb::LogicalGet>().table_filters.filters) {
      EqualitiesToRanges(filter);
    }
  } else if (auto* join = dynamic_cast<duckdb::LogicalComparisonJoin*>(&step);
             join != nullptr && join->filter_pushdown &&
             std::ranges::any_of(join->conditions, [](const duckdb::JoinCondition& condition) {
               return MisleadsBloomFilter(condition.left->return_type);
             })) {
    // A join on one value would hand the scan an equality.
    join->filter_pushdown->probe_info.clear();
  }
  for (const auto& child : step.children) {
    AvoidBloomFilters(*child);
  }
}

}  // namespace silt::engine
