#include "engine/workarounds.h"

#include "duckdb/common/type_visitor.hpp"
#include "duckdb/function/aggregate/distributive_functions.hpp"
#include "duckdb/function/create_sort_key.hpp"
#include "duckdb/function/function_binder.hpp"
#include "duckdb/main/settings.hpp"
#include "duckdb/optimizer/column_binding_replacer.hpp"
#include "duckdb/optimizer/optimizer.hpp"
#include "duckdb/optimizer/optimizer_extension.hpp"
#include "duckdb/planner/binder.hpp"
#include "duckdb/planner/expression/list.hpp"
#include "duckdb/planner/expression_iterator.hpp"
#include "duckdb/planner/operator/logical_aggregate.hpp"
#include "duckdb/planner/operator/logical_comparison_join.hpp"
#include "duckdb/planner/operator/logical_projection.hpp"
#include "duckdb/planner/planner_extension.hpp"
#include "engine/qualify_aliases.h"

namespace silt::engine {
namespace {

using duckdb::ExpressionClass;
using duckdb::ExpressionType;
using duckdb::JoinCondition;
using duckdb::LogicalOperator;
using duckdb::LogicalOperatorType;
using ExpressionPtr = duckdb::unique_ptr<duckdb::Expression>;

// It gives its argument as a flat vector, and the optimizer cannot see through it.
duckdb::ScalarFunction IdentityFunction(bool is_volatile) {
  duckdb::ScalarFunction function(
      is_volatile ? "__silt_volatile" : "__silt_identity", {duckdb::LogicalType::ANY},
      duckdb::LogicalType::ANY,
      [](duckdb::DataChunk& input, duckdb::ExpressionState& /*state*/, duckdb::Vector& result) {
        result.Reference(input.data[0]);
        result.Flatten();
      },
      [](duckdb::BindScalarFunctionInput& input) -> duckdb::unique_ptr<duckdb::FunctionData> {
        input.GetBoundFunction().SetReturnType(input.GetArguments()[0]->GetReturnType());
        return nullptr;
      });
  function.SetNullHandling(duckdb::FunctionNullHandling::SPECIAL_HANDLING);
  if (is_volatile) {
    function.SetVolatile();
  }
  return function;
}

void Wrap(ExpressionPtr& value, const duckdb::ScalarFunction& function,
          const duckdb::LogicalType& type) {
  duckdb::BoundScalarFunction bound(function);
  bound.SetReturnType(type);
  duckdb::vector<ExpressionPtr> arguments;
  arguments.push_back(std::move(value));
  value = duckdb::make_uniq<duckdb::BoundFunctionExpression>(std::move(bound), std::move(arguments),
                                                             nullptr);
}

void Hide(ExpressionPtr& value, bool as_volatile) {
  Wrap(value, IdentityFunction(as_volatile), duckdb::LogicalType(value->GetReturnType()));
}

// In a correlated subquery, an aggregate over no rows gives no row at all to a union, join or
// window above it. It does give one if it also counts.
void CountInCorrelatedAggregates(duckdb::ClientContext& context, LogicalOperator& step,
                                 bool is_in_subquery, bool is_row_needed) {
  if (step.type == LogicalOperatorType::LOGICAL_AGGREGATE_AND_GROUP_BY && is_row_needed &&
      step.Cast<duckdb::LogicalAggregate>().groups.empty()) {
    step.expressions.push_back(duckdb::FunctionBinder(context).BindAggregateFunction(
        duckdb::CountStarFun::GetFunction(), {}));
  }
  duckdb::LogicalOperatorVisitor::EnumerateExpressions(step, [&](ExpressionPtr* expression) {
    duckdb::ExpressionIterator::VisitExpression<duckdb::BoundSubqueryExpression>(
        **expression, [&](const duckdb::BoundSubqueryExpression& subquery) {
          CountInCorrelatedAggregates(context, *subquery.Subquery().plan, true, false);
        });
  });
  const bool passes_rows_on = step.type == LogicalOperatorType::LOGICAL_PROJECTION ||
                              step.type == LogicalOperatorType::LOGICAL_FILTER;
  for (size_t i = 0; i < step.children.size(); ++i) {
    const bool starts_subquery = step.type == LogicalOperatorType::LOGICAL_DEPENDENT_JOIN && i == 1;
    CountInCorrelatedAggregates(context, *step.children[i], is_in_subquery || starts_subquery,
                                is_row_needed || (is_in_subquery && !passes_rows_on));
  }
}

bool IsCallOf(const duckdb::Expression& expression, const char* name) {
  return expression.GetExpressionClass() == ExpressionClass::BOUND_FUNCTION &&
         expression.Cast<duckdb::BoundFunctionExpression>().Function().GetName() == name;
}

// The optimizer moves what may fail out from under its guard: a part that occurs twice in TRY, the
// operand of a long IN list in TRY or CASE, and the cast of a struct's field above a filter.
void KeepFailuresGuarded(ExpressionPtr& expression, bool is_in_try, bool is_in_case) {
  const ExpressionType type = expression->GetExpressionType();
  const bool is_cast = duckdb::BoundCastExpression::IsCast(*expression);
  const bool is_list = type == ExpressionType::COMPARE_IN || type == ExpressionType::COMPARE_NOT_IN;
  const bool may_fail = (is_cast || is_list) && expression->CanThrow();
  duckdb::ExpressionIterator::EnumerateChildren(*expression, [&](ExpressionPtr& child) {
    KeepFailuresGuarded(child, is_in_try || type == ExpressionType::OPERATOR_TRY,
                        is_in_case || type == ExpressionType::CASE_EXPR);
    if (is_cast && may_fail && IsCallOf(*child, "struct_extract")) {
      Hide(child, false);
    }
  });
  if (is_in_try && type == ExpressionType::BOUND_COLUMN_REF) {
    Hide(expression, true);
  } else if (is_list && may_fail && (is_in_try || is_in_case)) {
    Hide(expression->Cast<duckdb::BoundOperatorExpression>().GetChildrenMutable().back(), true);
  }
}

void KeepFailuresGuarded(LogicalOperator& step) {
  duckdb::LogicalOperatorVisitor::EnumerateExpressions(
      step, [](ExpressionPtr* expression) { KeepFailuresGuarded(*expression, false, false); });
  for (const auto& child : step.children) {
    KeepFailuresGuarded(*child);
  }
}

bool IsEquality(const JoinCondition& condition) {
  return condition.IsComparison() &&
         (condition.GetComparisonType() == ExpressionType::COMPARE_EQUAL ||
          condition.GetComparisonType() == ExpressionType::COMPARE_NOT_DISTINCT_FROM);
}

bool HasListKey(const JoinCondition& condition) {
  return condition.IsComparison() &&
         duckdb::TypeVisitor::Contains(condition.GetLHS().GetReturnType(), [](const auto& type) {
           return type.InternalType() == duckdb::PhysicalType::LIST ||
                  type.InternalType() == duckdb::PhysicalType::ARRAY;
         });
}

// A join loses rows if a list follows a key that is held as one constant, as a partition's value
// is, and some key is NULL: it spreads the constant's hash over too few rows.
void FlattenKeysBesideLists(duckdb::LogicalComparisonJoin& join) {
  if (std::ranges::any_of(join.conditions, HasListKey)) {
    for (JoinCondition& condition : join.conditions | std::views::filter(IsEquality)) {
      Hide(condition.LeftReference(), true);
      Hide(condition.RightReference(), true);
    }
  }
}

void SpellSortKey(duckdb::DataChunk& input, duckdb::ExpressionState& /*state*/,
                  duckdb::Vector& result) {
  duckdb::Vector keys(duckdb::LogicalType::BLOB, input.size());
  duckdb::CreateSortKeyHelpers::CreateSortKeyWithValidity(
      input.data[0], keys, {duckdb::OrderType::ASCENDING, duckdb::OrderByNullType::NULLS_LAST},
      input.size());
  duckdb::VectorOperations::DefaultCast(keys, result, input.size());
}

// An ASOF join misreads keys that are nested or bytes, so it gets them as text.
void SpellKeys(duckdb::LogicalComparisonJoin& join) {
  const duckdb::LogicalType text = duckdb::LogicalType::VARCHAR;
  const duckdb::ScalarFunction spell("sort_key", {duckdb::LogicalType::ANY}, text, SpellSortKey);
  for (JoinCondition& condition : join.conditions | std::views::filter(IsEquality)) {
    if (const auto& type = condition.GetLHS().GetReturnType();
        type.IsNested() || type.id() == duckdb::LogicalTypeId::BLOB) {
      Wrap(condition.LeftReference(), spell, text);
      Wrap(condition.RightReference(), spell, text);
    }
  }
}

// An outer join on ranges marks the wrong rows as matched if it has both a third comparison and a
// condition of another form. So the further comparisons take that form too.
void KeepTwoRanges(duckdb::LogicalComparisonJoin& join) {
  if (std::ranges::any_of(join.conditions, IsEquality) ||
      std::ranges::all_of(join.conditions, &JoinCondition::IsComparison)) {
    return;
  }
  int ranges = 0;
  const auto is_further = [&](const JoinCondition& condition) {
    return condition.GetComparisonType() < ExpressionType::COMPARE_LESSTHAN ||
           condition.GetComparisonType() > ExpressionType::COMPARE_GREATERTHANOREQUALTO ||
           ++ranges > 2;
  };
  std::vector<JoinCondition*> further;
  for (JoinCondition& condition : join.conditions) {
    if (condition.IsComparison() && is_further(condition)) {
      further.push_back(&condition);
    }
  }
  for (JoinCondition* condition : ranges >= 2 ? further : std::vector<JoinCondition*>()) {
    *condition = JoinCondition(JoinCondition::CreateExpression(std::move(*condition)));
  }
}

bool StreamsFromJoin(const LogicalOperator& step) {
  return step.type == LogicalOperatorType::LOGICAL_COMPARISON_JOIN ||
         (step.type != LogicalOperatorType::LOGICAL_AGGREGATE_AND_GROUP_BY &&
          std::ranges::any_of(step.children,
                              [](const auto& child) { return StreamsFromJoin(*child); }));
}

// A hash join fails if the first chunk of its build side has a lower join's dictionary and a later
// one does not.
void FlattenBuildSide(duckdb::Binder& binder, LogicalOperator& plan, LogicalOperator& join) {
  auto& build = join.children[1];
  if (!StreamsFromJoin(*build)) {
    return;
  }
  build->ResolveOperatorTypes();
  const auto bindings = build->GetColumnBindings();
  duckdb::vector<ExpressionPtr> columns;
  for (size_t i = 0; i < bindings.size(); ++i) {
    columns.push_back(
        duckdb::make_uniq<duckdb::BoundColumnRefExpression>(build->types[i], bindings[i]));
    Hide(columns.back(), true);
  }
  auto flat =
      duckdb::make_uniq<duckdb::LogicalProjection>(binder.GenerateTableIndex(), std::move(columns));
  flat->SetEstimatedCardinality(build->estimated_cardinality);
  flat->children.push_back(std::move(build));
  build = std::move(flat);
  duckdb::ColumnBindingReplacer replacer;
  replacer.AddReplacements(bindings, build->GetColumnBindings());
  replacer.stop_operator = build.get();
  replacer.VisitOperator(plan);
}

void AdjustJoins(duckdb::Binder& binder, LogicalOperator& plan, LogicalOperator& step) {
  for (const auto& child : step.children) {
    AdjustJoins(binder, plan, *child);
  }
  if (step.type == LogicalOperatorType::LOGICAL_ASOF_JOIN) {
    SpellKeys(step.Cast<duckdb::LogicalComparisonJoin>());
  } else if (step.type == LogicalOperatorType::LOGICAL_DELIM_JOIN) {
    FlattenKeysBesideLists(step.Cast<duckdb::LogicalComparisonJoin>());
  } else if (step.type == LogicalOperatorType::LOGICAL_COMPARISON_JOIN) {
    auto& join = step.Cast<duckdb::LogicalComparisonJoin>();
    FlattenKeysBesideLists(join);
    KeepTwoRanges(join);
    FlattenBuildSide(binder, plan, join);
  }
}

}  // namespace

void InstallWorkarounds(duckdb::DBConfig& config, duckdb::ExtensionLoader& loader) {
  config.options.disabled_optimizers.insert({
      duckdb::OptimizerType::JOIN_ELIMINATION,
      duckdb::OptimizerType::OUTER_JOIN_SIMPLIFICATION,
      duckdb::OptimizerType::TOP_N_WINDOW_ELIMINATION,
      duckdb::OptimizerType::WINDOW_SELF_JOIN,
  });
  // DuckDB copies a plan by serializing it, and finds each function again by name.
  loader.RegisterFunction(IdentityFunction(false));
  loader.RegisterFunction(IdentityFunction(true));

  duckdb::PlannerExtension planner;
  planner.post_bind_function = [](duckdb::PlannerExtensionInput& input,
                                  duckdb::BoundStatement& statement) {
    if (statement.plan) {
      PreferAliasesInQualify(*statement.plan);
      CountInCorrelatedAggregates(input.context, *statement.plan, false, false);
    }
  };
  duckdb::PlannerExtension::Register(config, std::move(planner));

  duckdb::OptimizerExtension optimizer;
  optimizer.pre_optimize_function = [](duckdb::OptimizerExtensionInput& /*input*/,
                                       duckdb::unique_ptr<LogicalOperator>& plan) {
    KeepFailuresGuarded(*plan);
  };
  optimizer.optimize_function = [](duckdb::OptimizerExtensionInput& input,
                                   duckdb::unique_ptr<LogicalOperator>& plan) {
    AdjustJoins(input.optimizer.binder, *plan, *plan);
  };
  duckdb::OptimizerExtension::Register(config, std::move(optimizer));
}

std::shared_ptr<void> UseWholeBlocks(duckdb::DatabaseInstance& instance) {
  using SegmentSize = duckdb::InitialColumnSegmentSizeSetting;
  instance.config.SetOptionByName(SegmentSize::Name,
                                  duckdb::Value::UBIGINT(DEFAULT_BLOCK_ALLOC_SIZE));
  return {nullptr, [&instance](void* /*nothing*/) {
            instance.config.ResetGenericOption(SegmentSize::SettingIndex);
          }};
}

}  // namespace silt::engine
