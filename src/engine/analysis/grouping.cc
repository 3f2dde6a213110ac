#include "engine/analysis/grouping.h"

#include "base/strings.h"
#include "duckdb/parser/expression/list.hpp"
#include "duckdb/parser/parsed_expression_iterator.hpp"
#include "duckdb/parser/query_node/list.hpp"
#include "duckdb/parser/tableref/list.hpp"
#include "engine/sql/dialect.h"
#include "engine/sql/parse.h"

namespace silt::engine {
namespace {

class GroupingFinder {
 public:
  using Expression = duckdb::ParsedExpression;
  using Class = duckdb::ExpressionClass;

  std::string_view table;
  const std::vector<std::string>& columns;
  const std::vector<std::string>& ignored;
  std::optional<Grouping> found;
  std::vector<std::string> withs;

  void Visit(duckdb::QueryNode& node) {
    withs.push_back(node.cte_map.ToString());
    for (const auto& [name, common] : node.cte_map.map) {
      Visit(*common->query_node);
    }
    if (node.type == duckdb::QueryNodeType::SET_OPERATION_NODE) {
      for (const auto& child : node.Cast<duckdb::SetOperationNode>().children) {
        Visit(*child);
      }
    } else if (node.type == duckdb::QueryNodeType::SELECT_NODE) {
      auto& select = node.Cast<duckdb::SelectNode>();
      const auto alias = AliasIn(*select.from_table);
      const bool is_all = select.aggregate_handling == duckdb::AggregateHandling::FORCE_AGGREGATES;
      if (alias && !found && (is_all || select.groups.grouping_sets.size() == 1)) {
        found = {.alias = *alias, .withs = withs};
        if (select.from_table->type == duckdb::TableReferenceType::JOIN) {
          found->joined = select.from_table->ToString();
        }
        for (const auto& key : is_all ? select.select_list : select.groups.group_expressions) {
          AddKey(*key, select);
        }
        AddFilters(select.where_clause.get());
      }
    }
    withs.pop_back();
  }

 private:
  std::optional<std::string> AliasIn(duckdb::TableRef& from) {
    if (from.type == duckdb::TableReferenceType::BASE_TABLE) {
      const auto& base = from.Cast<duckdb::BaseTableRef>();
      if (base.GetQualifiedName().Schema() + "." + base.Table() == table) {
        return Spelled(base.alias.empty() ? base.Table() : base.alias);
      }
    } else if (from.type == duckdb::TableReferenceType::SUBQUERY) {
      Visit(*from.Cast<duckdb::SubqueryRef>().subquery->node);
    } else if (from.type == duckdb::TableReferenceType::JOIN) {
      const auto left = AliasIn(*from.Cast<duckdb::JoinRef>().left);
      return left ? left : AliasIn(*from.Cast<duckdb::JoinRef>().right);
    }
    return std::nullopt;
  }

  // Returns false if it names what is ignored.
  bool Survey(const Expression& expression, std::set<std::string>& functions) const {
    if (expression.GetExpressionClass() == Class::FUNCTION) {
      functions.insert(CalledName(expression));
    }
    bool is_kept =
        !expression.IsWindow() && (expression.GetExpressionClass() != Class::COLUMN_REF ||
                                   !ContainsIgnoreCase(ignored, ColumnName(expression)));
    duckdb::ParsedExpressionIterator::EnumerateChildren(expression, [&](const Expression& child) {
      is_kept = Survey(child, functions) && is_kept;
    });
    return is_kept;
  }

  // GROUP BY may name an output by its position or its alias.
  const Expression* Meant(const Expression& key, const duckdb::SelectNode& select) const {
    for (size_t i = 0; i < select.select_list.size(); ++i) {
      const Expression& output = *select.select_list[i];
      const bool is_position = key.GetExpressionClass() == Class::CONSTANT && !key.HasAlias() &&
                               key.ToString() == std::to_string(i + 1);
      const bool is_alias = key.GetExpressionClass() == Class::COLUMN_REF && output.HasAlias() &&
                            !ContainsIgnoreCase(columns, Spelled(output.GetAlias())) &&
                            key.Equals(duckdb::ColumnRefExpression(output.GetAlias()));
      if (is_position || is_alias) {
        return &output;
      }
    }
    return &key;
  }

  std::string NormalFormOf(const Expression& expression) const {
    const auto copy = expression.Copy();
    duckdb::ParsedExpressionIterator::VisitExpressionMutable<duckdb::ColumnRefExpression>(
        *copy, [&](duckdb::ColumnRefExpression& column) {
          auto& names = column.ColumnNamesMutable();
          for (duckdb::Identifier& name : names) {
            name = duckdb::Identifier(Lower(Spelled(name)));
          }
          if (names.size() > 1 && names[0] == Lower(found->alias) &&
              ContainsIgnoreCase(columns, Spelled(names[1]))) {
            names.erase(names.begin());
          }
        });
    return copy->ToString();
  }

  void AddKey(const Expression& given, const duckdb::SelectNode& select) {
    const Expression& meant = *Meant(given, select);
    Grouping::Part key{meant.ToString(), NormalFormOf(meant)};
    if (Survey(meant, key.functions)) {
      found->keys.push_back(std::move(key));
    }
  }

  void AddFilters(const Expression* filter) {
    std::set<std::string> functions;
    if (filter != nullptr &&
        filter->GetExpressionType() == duckdb::ExpressionType::CONJUNCTION_AND) {
      for (const auto& part : filter->Cast<duckdb::ConjunctionExpression>().GetChildren()) {
        AddFilters(part.get());
      }
    } else if (filter != nullptr && Survey(*filter, functions)) {
      found->filters.push_back({filter->ToString(), NormalFormOf(*filter)});
    }
  }
};

}  // namespace

std::optional<Grouping> FindGrouping(std::string_view query, std::string_view table,
                                     const std::vector<std::string>& columns,
                                     const std::vector<std::string>& ignored) {
  GroupingFinder finder{table, columns, ignored};
  finder.Visit(*ParseOneQuery(ToDuckDbSql(query))->node);
  return finder.found;
}

}  // namespace silt::engine
