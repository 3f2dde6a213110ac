#include "engine/try_expression.h"

#include "duckdb/execution/expression_executor.hpp"
#include "duckdb/function/lambda_functions.hpp"
#include "duckdb/planner/expression/bound_function_expression.hpp"
#include "duckdb/planner/expression/bound_operator_expression.hpp"
#include "duckdb/planner/expression/bound_reference_expression.hpp"
#include "duckdb/planner/expression_iterator.hpp"
#include "duckdb/planner/filter/conjunction_filter.hpp"
#include "duckdb/planner/filter/expression_filter.hpp"
#include "duckdb/planner/logical_operator_visitor.hpp"
#include "duckdb/planner/operator/logical_get.hpp"

namespace silt::engine {
namespace {

using ExpressionPtr = duckdb::unique_ptr<duckdb::Expression>;

// What is tried, over the function's arguments.
struct TryBody final : duckdb::FunctionData {
  explicit TryBody(ExpressionPtr body) : body(std::move(body)) {}
  duckdb::unique_ptr<FunctionData> Copy() const override {
    return duckdb::make_uniq<TryBody>(body->Copy());
  }
  bool Equals(const FunctionData& other) const override {
    return body->Equals(*other.Cast<TryBody>().body);
  }

  ExpressionPtr body;
};

bool Succeeds(duckdb::ExpressionExecutor& executor, duckdb::DataChunk& rows,
              duckdb::Vector& result) {
  try {
    executor.ExecuteExpression(rows, result);
    return true;
  } catch (const std::exception& error) {
    if (!duckdb::Exception::IsExecutionError(duckdb::ErrorData(error).Type())) {
      throw;
    }
    return false;
  }
}

void TryRows(duckdb::DataChunk& rows, duckdb::ExpressionState& state, duckdb::Vector& result) {
  const auto& call = state.expr.Cast<duckdb::BoundFunctionExpression>();
  duckdb::ExpressionExecutor executor(state.GetContext(), *call.bind_info->Cast<TryBody>().body);
  if (duckdb::Vector values(result.GetType()); Succeeds(executor, rows, values)) {
    duckdb::VectorOperations::Copy(values, result, rows.size(), 0, 0);
    return;
  }
  for (duckdb::sel_t i = 0; i < rows.size(); ++i) {
    duckdb::DataChunk row;
    row.InitializeEmpty(rows.GetTypes());
    row.Slice(rows, duckdb::SelectionVector(&i), 1);
    duckdb::Vector value(result.GetType(), 1);
    result.SetValue(
        i, Succeeds(executor, row, value) ? value.GetValue(0) : duckdb::Value(result.GetType()));
  }
}

// Moves the columns that the expression reads to `arguments`, and refers to them there.
void TakeColumns(ExpressionPtr& expression, duckdb::vector<ExpressionPtr>& arguments) {
  if (expression->GetExpressionClass() == duckdb::ExpressionClass::BOUND_COLUMN_REF ||
      expression->GetExpressionClass() == duckdb::ExpressionClass::BOUND_REF) {
    ExpressionPtr reference = duckdb::make_uniq<duckdb::BoundReferenceExpression>(
        expression->return_type, arguments.size());
    arguments.push_back(std::exchange(expression, std::move(reference)));
    return;
  }
  duckdb::ExpressionIterator::EnumerateChildren(
      *expression, [&](ExpressionPtr& child) { TakeColumns(child, arguments); });
}

void ReplaceTryIn(ExpressionPtr& expression) {
  duckdb::ExpressionIterator::EnumerateChildren(*expression,
                                                [](ExpressionPtr& child) { ReplaceTryIn(child); });
  if (expression->GetExpressionClass() == duckdb::ExpressionClass::BOUND_FUNCTION) {
    auto* lambda = dynamic_cast<duckdb::ListLambdaBindData*>(
        expression->Cast<duckdb::BoundFunctionExpression>().bind_info.get());
    if (lambda != nullptr && lambda->lambda_expr) {
      ReplaceTryIn(lambda->lambda_expr);
    }
  } else if (expression->GetExpressionType() == duckdb::ExpressionType::OPERATOR_TRY) {
    ExpressionPtr body = std::move(expression->Cast<duckdb::BoundOperatorExpression>().children[0]);
    duckdb::vector<ExpressionPtr> arguments;
    TakeColumns(body, arguments);
    duckdb::ScalarFunction function("try", {}, expression->return_type, TryRows);
    function.varargs = duckdb::LogicalType::ANY;
    function.SetNullHandling(duckdb::FunctionNullHandling::SPECIAL_HANDLING);
    function.SetVolatile();
    expression = duckdb::make_uniq<duckdb::BoundFunctionExpression>(
        expression->return_type, std::move(function), std::move(arguments),
        duckdb::make_uniq<TryBody>(std::move(body)));
  }
}

void ReplaceTryIn(duckdb::TableFilter& filter) {
  if (filter.filter_type == duckdb::TableFilterType::EXPRESSION_FILTER) {
    ReplaceTryIn(filter.Cast<duckdb::ExpressionFilter>().expr);
  } else if (filter.filter_type == duckdb::TableFilterType::CONJUNCTION_AND) {
    for (const auto& child : filter.Cast<duckdb::ConjunctionAndFilter>().child_filters) {
      ReplaceTryIn(*child);
    }
  }
}

}  // namespace

void ReplaceTry(duckdb::LogicalOperator& plan) {
  duckdb::LogicalOperatorVisitor::EnumerateExpressions(
      plan, [](ExpressionPtr* expression) { ReplaceTryIn(*expression); });
  if (plan.type == duckdb::LogicalOperatorType::LOGICAL_GET) {
    for (const auto& [column, filter] : plan.Cast<duckdb::LogicalGet>().table_filters.filters) {
      ReplaceTryIn(*filter);
    }
  }
  for (const auto& child : plan.children) {
    ReplaceTry(*child);
  }
}

}  // namespace silt::engine
