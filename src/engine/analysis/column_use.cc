#include "engine/analysis/column_use.h"

#include <map>

#include "base/strings.h"
#include "duckdb/parser/expression/list.hpp"
#include "duckdb/parser/parsed_expression_iterator.hpp"
#include "duckdb/parser/query_node/list.hpp"
#include "duckdb/parser/tableref/list.hpp"
#include "engine/sql/dialect.h"
#include "engine/sql/parse.h"

namespace silt::engine {
namespace {

// The tables' columns that stars pass on: all but these, or none.
using Starred = std::optional<std::set<std::string>>;
const Starred kAllColumns = std::set<std::string>();

Starred Either(Starred one, const Starred& other) {
  if (one && other) {
    std::erase_if(*one, [&](const std::string& name) { return !other->contains(name); });
  }
  return one ? one : other;
}

// A column that a star passes on is used only once it reaches the result, or is taken by position.
class StarWalker {
 public:
  ColumnUse Run(duckdb::QueryNode& query) {
    Use(Visit(query));
    // The name of a table stands for its whole row.
    if (std::ranges::any_of(tables_, [&](const auto& name) { return bare_.contains(name); })) {
      Use(kAllColumns);
    }
    return use_;
  }

 private:
  static std::string Folded(const duckdb::Identifier& name) { return Lower(Spelled(name)); }
  void Use(const Starred& columns) { use_.all_but = Either(use_.all_but, columns); }

  Starred Visit(duckdb::QueryNode& node) {
    const auto outer_ctes = ctes_;
    for (auto& [name, cte] : node.cte_map.map) {
      const Starred columns = Visit(*cte->query_node);
      Use(cte->aliases.empty() ? std::nullopt : columns);
      ctes_[Folded(name)] = columns;
    }
    Starred result;
    if (node.type == duckdb::QueryNodeType::SELECT_NODE) {
      result = VisitSelect(node.Cast<duckdb::SelectNode>());
    } else if (node.type == duckdb::QueryNodeType::SET_OPERATION_NODE) {
      for (auto& child : node.Cast<duckdb::SetOperationNode>().children) {
        Use(Visit(*child));
      }
    } else {
      Use(kAllColumns);
    }
    Use(node.modifiers.empty() ? std::nullopt : result);
    duckdb::ParsedExpressionIterator::EnumerateQueryNodeModifiers(
        node, [this](auto& expression) { Visit(*expression); });
    ctes_ = outer_ctes;
    return result;
  }

  Starred VisitSelect(duckdb::SelectNode& select) {
    const Starred from = Visit(*select.from_table);
    Starred result;
    for (auto& output : select.select_list) {
      const bool is_star = output->GetExpressionClass() == duckdb::ExpressionClass::STAR;
      if (is_star && !output->Cast<duckdb::StarExpression>().IsColumns()) {
        result = Either(result, VisitStar(output->Cast<duckdb::StarExpression>(), from));
      } else {
        Visit(*output);
      }
    }
    for (auto* clause : {&select.where_clause, &select.having, &select.qualify}) {
      if (*clause) {
        Visit(**clause);
      }
    }
    for (auto& group : select.groups.group_expressions) {
      Visit(*group);
    }
    const bool groups = !select.groups.group_expressions.empty() ||
                        select.aggregate_handling != duckdb::AggregateHandling::STANDARD_HANDLING;
    Use(groups ? result : std::nullopt);
    return result;
  }

  Starred VisitStar(duckdb::StarExpression& star, Starred columns) {
    for (auto& [name, value] : star.ReplaceList()) {
      Visit(*value);
    }
    for (const auto& [old, name] : star.RenameList()) {
      use_.named.insert(Folded(old.column));
    }
    for (const auto& excluded : star.ExcludeList()) {
      if (columns && excluded.table.empty()) {
        columns->insert(Folded(excluded.column));
      }
    }
    return columns;
  }

  Starred Visit(duckdb::TableRef& table) {
    tables_.insert(Folded(table.alias));
    Starred columns;
    if (table.type == duckdb::TableReferenceType::BASE_TABLE) {
      const auto& base = table.Cast<duckdb::BaseTableRef>();
      const std::string name = Folded(base.Table());
      tables_.insert(name);
      columns = base.GetQualifiedName().Schema().empty() && ctes_.contains(name) ? ctes_[name]
                                                                                 : kAllColumns;
    } else if (table.type == duckdb::TableReferenceType::SUBQUERY) {
      columns = Visit(*table.Cast<duckdb::SubqueryRef>().subquery->node);
    } else if (table.type == duckdb::TableReferenceType::JOIN) {
      columns = VisitJoin(table.Cast<duckdb::JoinRef>());
    } else if (table.type == duckdb::TableReferenceType::TABLE_FUNCTION) {
      auto& call = *table.Cast<duckdb::TableFunctionRef>().function;
      Visit(call);
      const bool reads_no_table = ContainsIgnoreCase(
          {"unnest", "range", "generate_series", "json_each", "json_tree"}, CalledName(call));
      Use(reads_no_table ? std::nullopt : kAllColumns);
    } else if (table.type != duckdb::TableReferenceType::EMPTY_FROM) {
      Use(kAllColumns);
    }
    Use(table.column_name_alias.empty() ? std::nullopt : columns);
    return columns;
  }

  Starred VisitJoin(duckdb::JoinRef& join) {
    const Starred left = Visit(*join.left);
    Starred columns = Either(left, Visit(*join.right));
    if (join.condition) {
      Visit(*join.condition);
    }
    std::ranges::transform(join.using_columns, std::inserter(use_.named, use_.named.end()), Folded);
    Use(join.ref_type == duckdb::JoinRefType::NATURAL ? columns : std::nullopt);
    return columns;
  }

  void Visit(duckdb::ParsedExpression& expression) {
    using Class = duckdb::ExpressionClass;
    const Class type = expression.GetExpressionClass();
    if (type == Class::COLUMN_REF) {
      const auto& parts = expression.Cast<duckdb::ColumnRefExpression>().ColumnNames();
      std::ranges::transform(parts, std::inserter(use_.named, use_.named.end()), Folded);
      bare_.insert(Folded(parts.back()));
    } else if (type == Class::FUNCTION) {
      // In name.upper(), the column stands where a schema would.
      const auto& call = expression.Cast<duckdb::FunctionExpression>();
      for (const duckdb::Identifier& part : call.GetQualifiedName().Path()) {
        if (const std::string name = Folded(part); &part != &call.FunctionName()) {
          use_.named.insert(name);
          bare_.insert(name);
        }
      }
    } else if (type == Class::SUBQUERY) {
      Use(Visit(*expression.Cast<duckdb::SubqueryExpression>().Subquery()->node));
    } else if (type == Class::STAR || type == Class::POSITIONAL_REFERENCE) {
      Use(kAllColumns);
    }
    duckdb::ParsedExpressionIterator::EnumerateChildren(
        expression, [this](duckdb::ParsedExpression& child) { Visit(child); });
  }

  ColumnUse use_{.all_but = std::nullopt};
  std::map<std::string, Starred> ctes_;
  std::set<std::string> tables_ = {"unnamed_subquery"};
  std::set<std::string> bare_;  // The names that stand for a value of their own.
};

}  // namespace

ColumnUse ColumnUse::Of(std::string_view query) {
  return StarWalker().Run(*ParseOneQuery(ToDuckDbSql(query))->node);
}

bool ColumnUse::MayRead(std::string_view column) const {
  const std::string name = Lower(column);
  return named.contains(name) || (all_but && !all_but->contains(name));
}

void ColumnUse::Include(const ColumnUse& other) {
  named.insert(other.named.begin(), other.named.end());
  all_but = Either(all_but, other.all_but);
}

}  // namespace silt::engine
