#include "engine/qualify_aliases.h"

#include "duckdb/planner/expression/list.hpp"
#include "duckdb/planner/expression_iterator.hpp"
#include "duckdb/planner/logical_operator_visitor.hpp"
#include "duckdb/planner/operator/logical_window.hpp"

namespace silt::engine {
namespace {

using BoundColumn = duckdb::BoundColumnRefExpression;
using BoundPtr = duckdb::unique_ptr<duckdb::Expression>;

// Only its length in the query tells, with or without quotes. ToDuckDbSql sees to it that a name
// with a qualifier is longer.
bool IsBareOuterName(const BoundColumn& column) {
  const size_t length = column.GetQueryLocation().length;
  const size_t name_length = column.GetAlias().GetIdentifierName().size();
  return column.Depth() > 0 && (length == name_length || length == name_length + 2);
}

// The first operator of this type below `step`, within the same SELECT.
duckdb::LogicalOperator* FindBelow(duckdb::LogicalOperator& step,
                                   duckdb::LogicalOperatorType type) {
  using enum duckdb::LogicalOperatorType;
  duckdb::LogicalOperator* child = step.children.empty() ? nullptr : step.children[0].get();
  if (child == nullptr || child->type == type) {
    return child;
  }
  const bool is_between = child->type == LOGICAL_UNNEST || child->type == LOGICAL_DEPENDENT_JOIN ||
                          child->type == LOGICAL_CROSS_PRODUCT ||
                          child->type == LOGICAL_COMPARISON_JOIN;
  return is_between ? FindBelow(*child, type) : nullptr;
}

std::set<size_t> WindowsIn(const duckdb::Expression& value, const duckdb::LogicalWindow& window) {
  std::set<size_t> positions;
  duckdb::ExpressionIterator::VisitExpression<BoundColumn>(value, [&](const BoundColumn& column) {
    if (column.Binding().table_index == window.window_index) {
      positions.insert(column.Binding().column_index);
    }
  });
  return positions;
}

// `window` is given where `value` is one of its functions, which cannot read each other.
void PutOutputsIn(BoundPtr& value, const duckdb::vector<BoundPtr>& outputs,
                  const duckdb::LogicalWindow* window) {
  duckdb::ExpressionIterator::VisitExpressionMutable<BoundColumn>(
      value, [&](BoundColumn& column, BoundPtr& place) {
        const auto output = std::ranges::find_if(
            outputs, [&](const BoundPtr& each) { return each->GetAlias() == column.GetAlias(); });
        if (!IsBareOuterName(column) || output == outputs.end()) {
          return;
        }
        if ((*output)->GetReturnType() != column.GetReturnType() ||
            (window != nullptr && !WindowsIn(**output, *window).empty())) {
          const std::string name = column.GetAlias().GetIdentifierName();
          throw duckdb::BinderException(
              "%s in QUALIFY names both an output of its subquery and a column outside it. Write "
              "alias.%s for the output, or give it another name.",
              name, name);
        }
        place = (*output)->Copy();
      });
}

void MendSelect(duckdb::LogicalOperator& projection) {
  auto* filter = FindBelow(projection, duckdb::LogicalOperatorType::LOGICAL_FILTER);
  auto* below =
      filter != nullptr ? FindBelow(*filter, duckdb::LogicalOperatorType::LOGICAL_WINDOW) : nullptr;
  if (below == nullptr) {
    return;
  }
  auto& window = below->Cast<duckdb::LogicalWindow>();
  for (BoundPtr& condition : filter->expressions) {
    for (const size_t position : WindowsIn(*condition, window)) {
      PutOutputsIn(window.expressions[position], projection.expressions, &window);
    }
    PutOutputsIn(condition, projection.expressions, nullptr);
  }
}

}  // namespace

void PreferAliasesInQualify(duckdb::LogicalOperator& step) {
  if (step.type == duckdb::LogicalOperatorType::LOGICAL_PROJECTION) {
    MendSelect(step);
  }
  duckdb::LogicalOperatorVisitor::EnumerateExpressions(step, [](BoundPtr* expression) {
    duckdb::ExpressionIterator::VisitExpression<duckdb::BoundSubqueryExpression>(
        **expression, [](const duckdb::BoundSubqueryExpression& subquery) {
          PreferAliasesInQualify(*subquery.Subquery().plan);
        });
  });
  for (const auto& child : step.children) {
    PreferAliasesInQualify(*child);
  }
}

}  // namespace silt::engine
