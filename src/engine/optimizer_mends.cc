#include "engine/optimizer_mends.h"

#include <set>

#include "duckdb/common/type_visitor.hpp"
#include "duckdb/optimizer/optimizer_extension.hpp"
#include "duckdb/planner/expression/bound_columnref_expression.hpp"
#include "duckdb/planner/expression/bound_constant_expression.hpp"
#include "duckdb/planner/expression/bound_function_expression.hpp"
#include "duckdb/planner/expression/bound_operator_expression.hpp"
#include "duckdb/planner/filter/conjunction_filter.hpp"
#include "duckdb/planner/filter/constant_filter.hpp"
#include "duckdb/planner/filter/null_filter.hpp"
#include "duckdb/planner/filter/optional_filter.hpp"
#include "duckdb/planner/operator/logical_comparison_join.hpp"
#include "duckdb/planner/operator/logical_distinct.hpp"
#include "duckdb/planner/operator/logical_get.hpp"
#include "duckdb/planner/operator/logical_limit.hpp"
#include "engine/parquet_mends.h"
#include "engine/try_expression.h"

namespace silt::engine {
namespace {

using duckdb::LogicalOperator;
using duckdb::LogicalOperatorType;

struct FilterTargets {
  std::set<const duckdb::DynamicTableFilterSet*> open;
  std::set<const duckdb::DynamicTableFilterSet*> fenced;
  // Those that are scanned in a pipeline of their own, which does not wait for a join above.
  std::set<const duckdb::DynamicTableFilterSet*> early;
};

bool ChoosesAmongRows(const LogicalOperator& step) {
  return step.type == LogicalOperatorType::LOGICAL_LIMIT ||
         step.type == LogicalOperatorType::LOGICAL_TOP_N ||
         (step.type == LogicalOperatorType::LOGICAL_DISTINCT &&
          step.Cast<duckdb::LogicalDistinct>().distinct_type == duckdb::DistinctType::DISTINCT_ON);
}

bool PassesRowsOn(const LogicalOperator& step) {
  return step.type == LogicalOperatorType::LOGICAL_PROJECTION ||
         step.type == LogicalOperatorType::LOGICAL_FILTER;
}

// For `a IS DISTINCT FROM 4 OR ...` it skips row groups in which a is only NULL.
void AdmitNulls(duckdb::TableFilter& filter) {
  using duckdb::TableFilterType;
  if (filter.filter_type == TableFilterType::OPTIONAL_FILTER) {
    if (const auto& child = filter.Cast<duckdb::OptionalFilter>().child_filter) {
      AdmitNulls(*child);
    }
  } else if (filter.filter_type == TableFilterType::CONJUNCTION_AND) {
    for (const auto& child : filter.Cast<duckdb::ConjunctionAndFilter>().child_filters) {
      AdmitNulls(*child);
    }
  } else if (filter.filter_type == TableFilterType::CONJUNCTION_OR) {
    auto& choices = filter.Cast<duckdb::ConjunctionOrFilter>().child_filters;
    const auto holds_for_null = [](const duckdb::unique_ptr<duckdb::TableFilter>& choice) {
      return choice->filter_type == TableFilterType::CONSTANT_COMPARISON &&
             choice->Cast<duckdb::ConstantFilter>().comparison_type ==
                 duckdb::ExpressionType::COMPARE_DISTINCT_FROM;
    };
    if (std::ranges::any_of(choices, holds_for_null)) {
      choices.push_back(duckdb::make_uniq<duckdb::IsNullFilter>());
    }
  }
}

// It hands a join's keys to a scan even below a LIMIT or a DISTINCT ON, which then choose among the
// wrong rows. This takes those filters back. It also hands over a Bloom filter before that is
// filled, so a scan that starts just then would lose rows.
FilterTargets FenceBelow(LogicalOperator& step) {
  FilterTargets targets;
  for (const auto& child : step.children) {
    FilterTargets below = FenceBelow(*child);
    targets.open.merge(below.open);
    targets.early.merge(below.early);
    targets.fenced.merge(below.fenced);
  }
  if (step.type == LogicalOperatorType::LOGICAL_GET) {
    auto& scan = step.Cast<duckdb::LogicalGet>();
    targets.open.insert(scan.dynamic_filters.get());
    for (const auto& [column, filter] : scan.table_filters.filters) {
      AdmitNulls(*filter);
    }
  } else if (ChoosesAmongRows(step)) {
    targets.fenced.merge(targets.open);
  } else if (step.type == LogicalOperatorType::LOGICAL_COMPARISON_JOIN) {
    if (const auto& pushdown = step.Cast<duckdb::LogicalComparisonJoin>().filter_pushdown) {
      std::erase_if(pushdown->probe_info, [&](const duckdb::JoinFilterPushdownFilter& filter) {
        return targets.fenced.contains(filter.dynamic_filters.get());
      });
      for (const duckdb::JoinFilterPushdownFilter& filter : pushdown->probe_info) {
        // Only with this is there a Bloom filter.
        pushdown->build_side_has_filter &= !targets.early.contains(filter.dynamic_filters.get());
      }
    }
  } else if (!PassesRowsOn(step)) {
    targets.early.insert(targets.open.begin(), targets.open.end());
  }
  return targets;
}

bool IsInequality(const duckdb::Expression& test) {
  using duckdb::ExpressionType;
  if (test.type == ExpressionType::OPERATOR_NOT) {
    const auto type = test.Cast<duckdb::BoundOperatorExpression>().children[0]->type;
    return type == ExpressionType::COMPARE_EQUAL ||
           type == ExpressionType::COMPARE_NOT_DISTINCT_FROM;
  }
  return test.type == ExpressionType::COMPARE_NOTEQUAL ||
         test.type == ExpressionType::COMPARE_DISTINCT_FROM;
}

// In a correlated subquery it takes a <> b for true if a is NULL, and beside a < it loses rows.
// This hides the comparison from it.
void HideInequalities(LogicalOperator& step, bool hides) {
  for (auto& test : step.expressions) {
    if (hides && step.type == LogicalOperatorType::LOGICAL_FILTER && IsInequality(*test)) {
      auto hidden = duckdb::make_uniq<duckdb::BoundOperatorExpression>(
          duckdb::ExpressionType::OPERATOR_COALESCE, duckdb::LogicalType::BOOLEAN);
      hidden->children.push_back(std::move(test));
      hidden->children.push_back(
          duckdb::make_uniq<duckdb::BoundConstantExpression>(duckdb::Value::BOOLEAN(false)));
      test = std::move(hidden);
    }
  }
  for (size_t i = 0; i < step.children.size(); ++i) {
    HideInequalities(*step.children[i],
                     hides || (step.type == LogicalOperatorType::LOGICAL_DELIM_JOIN && i == 1));
  }
}

// It takes an outer ASOF join for empty if one side is. It does not look through a LIMIT.
void HideEmptySides(LogicalOperator& step) {
  for (auto& child : step.children) {
    HideEmptySides(*child);
    if (step.type == LogicalOperatorType::LOGICAL_ASOF_JOIN && &child == &step.children[1] &&
        step.Cast<duckdb::LogicalJoin>().join_type != duckdb::JoinType::INNER) {
      auto all = duckdb::make_uniq<duckdb::LogicalLimit>(duckdb::BoundLimitNode(),
                                                         duckdb::BoundLimitNode());
      all->children.push_back(std::move(child));
      child = std::move(all);
    }
  }
}

void Flatten(duckdb::unique_ptr<duckdb::Expression>& value) {
  const duckdb::LogicalType type = value->return_type;
  duckdb::ScalarFunction flatten(
      "flat", {type}, type,
      [](duckdb::DataChunk& input, duckdb::ExpressionState& /*state*/, duckdb::Vector& result) {
        result.Reference(input.data[0]);
        result.Flatten(input.size());
      });
  flatten.SetVolatile();
  flatten.SetNullHandling(duckdb::FunctionNullHandling::SPECIAL_HANDLING);
  duckdb::vector<duckdb::unique_ptr<duckdb::Expression>> arguments;
  arguments.push_back(std::move(value));
  value = duckdb::make_uniq<duckdb::BoundFunctionExpression>(type, std::move(flatten),
                                                             std::move(arguments), nullptr);
}

bool HasListKey(const duckdb::JoinCondition& condition) {
  return duckdb::TypeVisitor::Contains(condition.left->return_type, [](const auto& type) {
    return type.InternalType() == duckdb::PhysicalType::LIST ||
           type.InternalType() == duckdb::PhysicalType::ARRAY;
  });
}

// A join loses rows if a list follows a key that is held as one constant, as a partition's value
// is, and some key is NULL: it spreads the constant's hash over too few rows.
void FlattenKeysBesideLists(LogicalOperator& step) {
  if (step.type == LogicalOperatorType::LOGICAL_COMPARISON_JOIN ||
      step.type == LogicalOperatorType::LOGICAL_DELIM_JOIN) {
    auto& conditions = step.Cast<duckdb::LogicalComparisonJoin>().conditions;
    if (std::ranges::any_of(conditions, HasListKey)) {
      for (duckdb::JoinCondition& condition : conditions) {
        Flatten(condition.left);
        Flatten(condition.right);
      }
    }
  }
  for (const auto& child : step.children) {
    FlattenKeysBesideLists(*child);
  }
}

}  // namespace

void MendOptimizer(duckdb::DBConfig& config) {
  config.options.disabled_optimizers.insert({
      // Swaps columns under QUALIFY row_number() OVER (PARTITION BY b, a) = 1.
      duckdb::OptimizerType::TOP_N_WINDOW_ELIMINATION,
      // Ignores a frame without an ORDER BY, and computes random input twice.
      duckdb::OptimizerType::WINDOW_SELF_JOIN,
      // Mixes up the columns of a table that is joined twice.
      duckdb::OptimizerType::COMMON_SUBPLAN,
      // Takes keys for unique after an unnest.
      duckdb::OptimizerType::JOIN_ELIMINATION,
  });
  duckdb::OptimizerExtension extension;
  extension.pre_optimize_function = [](duckdb::OptimizerExtensionInput& /*input*/,
                                       duckdb::unique_ptr<LogicalOperator>& plan) {
    HideInequalities(*plan, false);
    HideEmptySides(*plan);
    HideTextStatistics(*plan, false);
  };
  extension.optimize_function = [](duckdb::OptimizerExtensionInput& /*input*/,
                                   duckdb::unique_ptr<LogicalOperator>& plan) {
    FenceBelow(*plan);
    FlattenKeysBesideLists(*plan);
    ReplaceTry(*plan);
    AvoidBloomFilters(*plan);
  };
  duckdb::OptimizerExtension::Register(config, std::move(extension));
}

}  // namespace silt::engine
