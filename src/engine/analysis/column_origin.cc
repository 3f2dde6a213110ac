#include "engine/analysis/column_origin.h"

#include "base/strings.h"
#include "duckdb/function/scalar/struct_utils.hpp"
#include "duckdb/planner/column_binding_map.hpp"
#include "duckdb/planner/expression/list.hpp"
#include "duckdb/planner/expression_iterator.hpp"
#include "duckdb/planner/logical_operator_visitor.hpp"
#include "duckdb/planner/operator/logical_aggregate.hpp"
#include "duckdb/planner/operator/logical_cte.hpp"
#include "duckdb/planner/operator/logical_cteref.hpp"
#include "duckdb/planner/operator/logical_expression_get.hpp"
#include "duckdb/planner/operator/logical_get.hpp"
#include "duckdb/planner/operator/logical_set_operation.hpp"
#include "engine/scan/table_entry.h"

namespace silt::engine {
namespace {

class OriginTracer {
 public:
  std::vector<ColumnOrigin> Run(duckdb::LogicalOperator& plan) {
    Visit(plan);
    std::vector<ColumnOrigin> origins;
    for (Flow output : OutputsOf(plan)) {
      AddLookups(output);
      ColumnOrigin& origin = origins.emplace_back();
      origin.is_looked_up = !output.tables.empty();
      for (const auto& [path, state] : output.values) {
        origin.values.insert({path, state == State::kSpelled});
      }
    }
    return origins;
  }

  // Here each path begins with the name of a Relation.
  QueryLineage RunForLineage(duckdb::LogicalOperator& plan) {
    traces_all_relations_ = true;
    Visit(plan);
    const auto columns_of = [](const Flow& flow) {
      QueryLineage::Columns columns;
      for (const auto& [path, state] : flow.values) {
        columns.emplace(path[0], path[1]);
      }
      return columns;
    };
    QueryLineage lineage{.conditions = columns_of(deciding_)};
    std::ranges::transform(OutputsOf(plan), std::back_inserter(lineage.outputs), columns_of);
    return lineage;
  }

 private:
  using Type = duckdb::LogicalOperatorType;
  using Class = duckdb::ExpressionClass;

  enum class State : uint8_t {
    kItself,    // It is the value, so a field of it is that of the source.
    kComputed,  // Its type still follows that of the value.
    kCast,
    kSpelled,
  };

  struct Flow {
    std::set<std::pair<std::vector<std::string>, State>> values;
    std::set<const duckdb::LogicalOperator*> tables;  // The scans of other tables.

    void Add(const Flow& other) {
      values.insert(other.values.begin(), other.values.end());
      tables.insert(other.tables.begin(), other.tables.end());
    }
    // Moves on the values that have not come as far.
    Flow Advanced(State state) const {
      Flow next{.tables = tables};
      for (const auto& [path, old] : values) {
        next.values.emplace(path, old < State::kCast ? std::max(old, state) : old);
      }
      return next;
    }
    Flow Into(const std::string& step) const {
      Flow next{.tables = tables};
      for (auto [path, state] : values) {
        if (state == State::kItself) {
          path.push_back(step);
        }
        next.values.emplace(std::move(path), state);
      }
      return next;
    }
  };

  // A value of another table depends on the conditions that choose its row.
  void AddLookups(Flow& output) const {
    for (size_t known = 0; std::exchange(known, output.tables.size()) < output.tables.size();) {
      for (const Flow& condition : conditions_) {
        const auto is_read = [&](const auto* table) { return output.tables.contains(table); };
        if (std::ranges::any_of(condition.tables, is_read)) {
          output.Add(condition.Advanced(State::kCast));
        }
      }
    }
  }

  std::vector<Flow> OutputsOf(duckdb::LogicalOperator& step) {
    std::vector<Flow> outputs;
    for (const duckdb::ColumnBinding& binding : step.GetColumnBindings()) {
      outputs.push_back(flows_[binding]);
    }
    return outputs;
  }

  Flow OfCall(const duckdb::BoundFunctionExpression& call, const Flow& arguments) {
    const std::string name = Lower(call.Function().GetName().GetIdentifierName());
    if (duckdb::idx_t index = 0; duckdb::TryGetStructExtractChildIndex(call, index)) {
      const duckdb::LogicalType& type = call.GetChildren()[0]->GetReturnType();
      return arguments.Into(
          Lower(duckdb::StructType::GetChildName(type, index).GetIdentifierName()));
    }
    if (ContainsIgnoreCase({"list_extract", "array_extract", "map_extract_value"}, name) &&
        call.GetChildren()[0]->GetReturnType().IsNested()) {
      Flow element = Of(*call.GetChildren()[0]).Into(SourceValue::kAnyElement);
      element.Add(Of(*call.GetChildren()[1]).Advanced(State::kCast));
      return element;
    }
    const duckdb::LogicalType& type = call.GetReturnType();
    if (type.InternalType() == duckdb::PhysicalType::VARCHAR || name == "hash") {
      return arguments.Advanced(State::kSpelled);
    }
    if (type.id() == duckdb::LogicalTypeId::BOOLEAN) {
      return arguments.Advanced(State::kCast);
    }
    if (duckdb::BoundCastExpression::IsCast(call)) {
      return type.IsNested() ? arguments : arguments.Advanced(State::kCast);
    }
    return arguments.Advanced(State::kComputed);
  }

  Flow Of(const duckdb::Expression& expression) {
    if (expression.GetExpressionClass() == Class::BOUND_COLUMN_REF) {
      return flows_[expression.Cast<duckdb::BoundColumnRefExpression>().Binding()];
    }
    Flow flow;
    duckdb::ExpressionIterator::EnumerateChildren(
        expression, [&](const duckdb::Expression& child) { flow.Add(Of(child)); });
    switch (expression.GetExpressionClass()) {
      case Class::BOUND_FUNCTION:
        return OfCall(expression.Cast<duckdb::BoundFunctionExpression>(), flow);
      case Class::BOUND_UNNEST:
        return flow.Into(SourceValue::kAnyElement);
      case Class::BOUND_SUBQUERY: {
        auto& plan = *expression.Cast<duckdb::BoundSubqueryExpression>().Subquery().plan;
        flow.tables.merge(Visit(plan).tables);
        std::ranges::for_each(OutputsOf(plan), std::bind_front(&Flow::Add, &flow));
        conditions_.push_back(flow);
        return flow;
      }
      default:
        return flow;
    }
  }

  // What the paths of its columns begin with, if they are traced.
  std::optional<std::vector<std::string>> PrefixOf(const duckdb::LogicalGet& scan) const {
    const auto table = scan.GetTable();
    if (!table ||
        !table->ParentSchema().name.GetIdentifierName().starts_with(kRelationSchemaPrefix)) {
      return std::nullopt;
    }
    if (traces_all_relations_) {
      return std::vector{table->name.GetIdentifierName()};
    }
    return table->name == "source" ? std::optional(std::vector<std::string>()) : std::nullopt;
  }

  // Takes in what decides which rows the step gives. Of a step that is not known to go by its
  // expressions alone, that is all of its input.
  void NoteDeciding(duckdb::LogicalOperator& step) {
    switch (step.type) {
      case Type::LOGICAL_PROJECTION:
      case Type::LOGICAL_WINDOW:
      case Type::LOGICAL_MATERIALIZED_CTE:
        return;
      case Type::LOGICAL_AGGREGATE_AND_GROUP_BY:
        for (const auto& group : step.Cast<duckdb::LogicalAggregate>().groups) {
          deciding_.Add(Of(*group));
        }
        return;
      case Type::LOGICAL_UNION:
        if (step.Cast<duckdb::LogicalSetOperation>().setop_all) {
          return;
        }
        [[fallthrough]];
      default:
        for (const auto& child : step.children) {
          std::ranges::for_each(OutputsOf(*child), std::bind_front(&Flow::Add, &deciding_));
        }
        [[fallthrough]];
      case Type::LOGICAL_FILTER:
      case Type::LOGICAL_UNNEST:
      case Type::LOGICAL_DISTINCT:
      case Type::LOGICAL_ORDER_BY:
      case Type::LOGICAL_LIMIT:
      case Type::LOGICAL_CROSS_PRODUCT:
      case Type::LOGICAL_COMPARISON_JOIN:
      case Type::LOGICAL_ANY_JOIN:
      case Type::LOGICAL_ASOF_JOIN:
      case Type::LOGICAL_DEPENDENT_JOIN:
        duckdb::LogicalOperatorVisitor::EnumerateExpressions(
            step, [&](const auto* expression) { deciding_.Add(Of(**expression)); });
    }
  }

  void AddCondition(const duckdb::Expression& test) {
    if (test.GetExpressionType() == duckdb::ExpressionType::CONJUNCTION_AND) {
      duckdb::ExpressionIterator::EnumerateChildren(
          test, [this](const duckdb::Expression& part) { AddCondition(part); });
    } else {
      conditions_.push_back(Of(test));
    }
  }

  // The rows of a lateral VALUES are made from the columns on its left.
  std::vector<Flow> ColumnsOfValues(duckdb::LogicalExpressionGet& values) {
    std::vector<Flow> columns(values.expr_types.size(), {.tables = {&values}});
    for (const auto& row : values.expressions) {
      for (size_t i = 0; i < row.size(); ++i) {
        columns.at(i).Add(Of(*row[i]));
      }
    }
    return columns;
  }

  // Each round of a recursion may carry a value one column further. `before` are the flows as they
  // were before the recursive part was first visited.
  void FollowRecursion(duckdb::LogicalCTE& step, const duckdb::column_binding_map_t<Flow>& before) {
    std::vector<Flow>& columns = common_tables_[step.table_index.index];
    for (size_t round = 1; round < columns.size(); ++round) {
      const std::vector<Flow> next = OutputsOf(*step.children[1]);
      for (size_t i = 0; i < std::min(next.size(), columns.size()); ++i) {
        columns[i].Add(next[i]);
      }
      flows_ = before;
      Visit(*step.children[1]);
    }
  }

  // The flows of the columns that the step adds to, or gives in place of, those of its input.
  std::vector<Flow> OwnColumns(duckdb::LogicalOperator& step, Flow& scans) {
    std::vector<Flow> columns;
    if (step.type == Type::LOGICAL_AGGREGATE_AND_GROUP_BY) {
      for (const auto& group : step.Cast<duckdb::LogicalAggregate>().groups) {
        columns.push_back(Of(*group));
      }
    }
    switch (step.type) {
      case Type::LOGICAL_AGGREGATE_AND_GROUP_BY:
      case Type::LOGICAL_PROJECTION:
      case Type::LOGICAL_UNNEST:
      case Type::LOGICAL_WINDOW:
        for (const auto& expression : step.expressions) {
          columns.push_back(Of(*expression));
        }
        break;
      case Type::LOGICAL_UNION:
      case Type::LOGICAL_EXCEPT:
      case Type::LOGICAL_INTERSECT:
      case Type::LOGICAL_RECURSIVE_CTE:
        for (const auto& child : step.children) {
          const std::vector<Flow> branch = OutputsOf(*child);
          columns.resize(std::max(columns.size(), branch.size()));
          for (size_t i = 0; i < branch.size(); ++i) {
            columns[i].Add(branch[i]);
          }
        }
        break;
      case Type::LOGICAL_CTE_REF:
        return common_tables_[step.Cast<duckdb::LogicalCTERef>().cte_index.index];
      case Type::LOGICAL_GET: {
        const auto& scan = step.Cast<duckdb::LogicalGet>();
        if (!step.children.empty()) {
          const bool unnests = scan.function.GetName() == "unnest";
          for (const Flow& argument : OutputsOf(*step.children[0])) {
            scans.Add(unnests ? argument.Into(SourceValue::kAnyElement)
                              : argument.Advanced(State::kComputed));
          }
        } else if (const auto prefix = PrefixOf(scan)) {
          for (const duckdb::ColumnIndex& column : scan.GetColumnIds()) {
            std::vector<std::string> path = *prefix;
            path.push_back(Lower(scan.GetColumnName(column).GetIdentifierName()));
            columns.emplace_back().values.emplace(std::move(path), State::kItself);
          }
        } else {
          scans.tables.insert(&step);
        }
        break;
      }
      case Type::LOGICAL_EXPRESSION_GET:
        scans.tables.insert(&step);
        return ColumnsOfValues(step.Cast<duckdb::LogicalExpressionGet>());
      case Type::LOGICAL_FILTER:
        for (const auto& test : step.expressions) {
          AddCondition(*test);
        }
        break;
      case Type::LOGICAL_ORDER_BY:
      case Type::LOGICAL_DISTINCT:
        break;
      default: {
        Flow condition;
        duckdb::LogicalOperatorVisitor::EnumerateExpressions(
            step, [&](const auto* expression) { condition.Add(Of(**expression)); });
        conditions_.push_back(condition);
        scans.Add(condition);
      }
    }
    return columns;
  }

  // Returns the scans of other tables below the step.
  Flow Visit(duckdb::LogicalOperator& step) {
    Flow below;
    for (const auto& child : step.children) {
      const bool recurses = traces_all_relations_ && step.type == Type::LOGICAL_RECURSIVE_CTE &&
                            &child != step.children.data();
      const auto before = recurses ? flows_ : decltype(flows_)();
      below.Add(Visit(*child));
      if (recurses) {
        FollowRecursion(step.Cast<duckdb::LogicalCTE>(), before);
      }
      const bool names_rows =
          step.type == Type::LOGICAL_MATERIALIZED_CTE || step.type == Type::LOGICAL_RECURSIVE_CTE;
      if (names_rows && &child == step.children.data()) {
        common_tables_[step.Cast<duckdb::LogicalCTE>().table_index.index] = OutputsOf(*child);
      }
    }
    const std::vector<Flow> own = OwnColumns(step, below);
    if (traces_all_relations_) {
      NoteDeciding(step);
    }
    size_t next = 0;
    for (const duckdb::ColumnBinding& binding : step.GetColumnBindings()) {
      if (!flows_.contains(binding)) {
        flows_[binding] = next < own.size() ? own[next++] : below;
      }
    }
    return {.tables = below.tables};
  }

  duckdb::column_binding_map_t<Flow> flows_;
  std::map<duckdb::idx_t, std::vector<Flow>> common_tables_;
  std::vector<Flow> conditions_;
  bool traces_all_relations_ = false;
  Flow deciding_;
};

}  // namespace

std::vector<ColumnOrigin> TraceColumns(Client& client, std::string_view query) {
  std::vector<ColumnOrigin> origins;
  client.Bind(query,
              [&](duckdb::BoundStatement& bound) { origins = OriginTracer().Run(*bound.plan); });
  return origins;
}

QueryLineage TraceLineage(Client& client, std::string_view query) {
  QueryLineage lineage;
  client.Bind(query, [&](duckdb::BoundStatement& bound) {
    lineage = OriginTracer().RunForLineage(*bound.plan);
  });
  return lineage;
}

}  // namespace silt::engine
