#include "engine/analysis/join_trace.h"

#include "duckdb/parser/expression/list.hpp"
#include "duckdb/parser/parsed_expression_iterator.hpp"
#include "duckdb/parser/query_node/list.hpp"
#include "duckdb/parser/tableref/list.hpp"
#include "engine/sql/dialect.h"
#include "engine/sql/function_names.h"
#include "engine/sql/parse.h"
#include "engine/sql/quote.h"
#include "engine/sql/tokens.h"

namespace silt::engine {
namespace {

// Adds kRowIdColumn to each SELECT that the source's rows go through, in place.
class JoinTracer {
 public:
  JoinTracer(std::string_view sql, const JoinTraceRequest& request)
      : sql_(sql), request_(request) {}

  JoinTrace Run(duckdb::QueryNode& root) {
    const bool has_ids = Visit(root, true).source;
    trace_.emitted = fmt::format("SELECT {} AS {} FROM ({}){}", has_ids ? kRowIdColumn : "0",
                                 kRowIdColumn, root.ToString(), has_ids ? "" : " LIMIT 0");
    return std::move(trace_);
  }

 private:
  using Expression = duckdb::ParsedExpression;
  using Class = duckdb::ExpressionClass;
  using TableRef = duckdb::TableRef;
  using RefType = duckdb::TableReferenceType;

  struct Reach {
    bool source = false;  // Whether its rows have the ids.
    bool table = false;   // Whether it reads another table.
    bool is_lookup() const { return table && !source; }
  };

  struct CommonTable {
    std::string name;
    Reach reach;
    std::string definition;
    bool is_recursive = false;
  };

  // One SELECT's FROM.
  struct From {
    std::map<const TableRef*, Reach> reaches;
    std::vector<TableRef*> carriers;  // The relations that have the ids.
    std::vector<std::string> laterals;
    std::optional<int> inner_line;
    bool has_cross_join = false;
    bool has_outer_join = false;
  };

  static duckdb::unique_ptr<duckdb::SelectNode> Parsed(const std::string& query) {
    return duckdb::unique_ptr_cast<duckdb::QueryNode, duckdb::SelectNode>(
        std::move(ParseOneQuery(query)->node));
  }

  static bool Any(const Expression& expression,
                  const std::function<bool(const Expression&)>& test) {
    bool found = test(expression);
    duckdb::ParsedExpressionIterator::EnumerateChildren(
        expression, [&](const Expression& child) { found = found || Any(child, test); });
    return found;
  }

  int LineOf(duckdb::optional_idx location) const {
    return location.IsValid() ? LineAt(sql_, location.GetIndex()) : 1;
  }

  // `gives_ids` is false for a subquery in an expression.
  Reach Visit(duckdb::QueryNode& node, bool gives_ids) {
    const size_t outer_count = common_.size();
    for (auto& [name, common] : node.cte_map.map) {
      const bool is_recursive =
          common->query_node->type == duckdb::QueryNodeType::RECURSIVE_CTE_NODE;
      const Reach reach =
          is_recursive ? ReachOfRecursion(*common->query_node) : Visit(*common->query_node, true);
      const std::string columns = QuoteNames(Spelled(common->aliases));
      common_.push_back(
          {Spelled(name), reach,
           fmt::format("{}{} AS ({})", QuoteName(Spelled(name)),
                       columns.empty() ? "" : "(" + columns + ")", common->query_node->ToString()),
           is_recursive});
    }
    Reach reach;
    if (node.type == duckdb::QueryNodeType::SELECT_NODE) {
      reach = VisitSelect(node.Cast<duckdb::SelectNode>(), gives_ids);
    } else if (node.type == duckdb::QueryNodeType::SET_OPERATION_NODE) {
      reach = VisitBranches(node.Cast<duckdb::SetOperationNode>(), gives_ids);
    }
    common_.resize(outer_count);
    return reach;
  }

  // No ids are passed through it, so it is at most a lookup.
  Reach ReachOfRecursion(const duckdb::QueryNode& node) const {
    const auto start = node.Cast<duckdb::RecursiveCTENode>().left->Copy();
    const JoinTraceRequest plain{request_.source, request_.own_tables};
    JoinTracer tracer(sql_, plain);
    tracer.common_ = common_;
    return {.table = tracer.Visit(*start, true).is_lookup()};
  }

  Reach VisitBranches(duckdb::SetOperationNode& node, bool gives_ids) {
    const bool is_union = node.setop_type == duckdb::SetOperationType::UNION ||
                          node.setop_type == duckdb::SetOperationType::UNION_BY_NAME;
    Reach all;
    std::vector<duckdb::unique_ptr<duckdb::QueryNode>*> without_ids;
    for (auto& branch : node.children) {
      const Reach reach = Visit(*branch, gives_ids && is_union);
      all = {all.source || reach.source, all.table || reach.table};
      if (!reach.source) {
        without_ids.push_back(&branch);
      }
    }
    for (auto* branch : without_ids) {
      if (all.source) {
        *branch = Parsed(
            fmt::format("SELECT *, NULL AS {} FROM ({})", kRowIdColumn, (*branch)->ToString()));
      }
    }
    return all;
  }

  Reach ReachOfName(const duckdb::BaseTableRef& table) const {
    TableName name = Spelled(table.GetQualifiedName().Path());
    std::erase(name, "");
    for (const CommonTable& common : std::views::reverse(common_)) {
      if (name.size() == 1 && EqualsIgnoreCase(common.name, name[0])) {
        return common.reach;
      }
    }
    const bool is_source = Join(name, ".") == request_.source;
    return {is_source, !is_source && !ContainsIgnoreCase(request_.own_tables, Join(name, "."))};
  }

  static std::string AliasOf(const TableRef& ref) {
    if (!ref.alias.empty() || ref.type == RefType::SUBQUERY) {
      return Spelled(ref.alias);
    }
    return ref.type == RefType::BASE_TABLE
               ? Spelled(ref.Cast<duckdb::BaseTableRef>().Table())
               : CalledName(*ref.Cast<duckdb::TableFunctionRef>().function);
  }

  Reach VisitJoin(duckdb::JoinRef& join, From& from) {
    using duckdb::JoinType;
    const Reach left = VisitFrom(*join.left, from);
    const size_t carrier_count = from.carriers.size();
    const size_t lateral_count = from.laterals.size();
    Reach right = VisitFrom(*join.right, from);
    if (join.type == JoinType::SEMI || join.type == JoinType::ANTI) {
      from.carriers.resize(carrier_count);
      from.laterals.resize(lateral_count);
      right = {.table = right.is_lookup() && join.type == JoinType::SEMI};
      from.reaches[join.right.get()] = right;
    }
    if (left.is_lookup() != right.is_lookup()) {
      const bool keeps_rows = join.type == JoinType::OUTER ||
                              join.type == (right.is_lookup() ? JoinType::LEFT : JoinType::RIGHT);
      const int line = LineOf((right.is_lookup() ? join.right : join.left)->query_location);
      from.has_outer_join |= keeps_rows;
      if (!keeps_rows) {
        from.inner_line = from.inner_line.value_or(line);
        from.has_cross_join |= join.ref_type == duckdb::JoinRefType::CROSS;
      } else if (!from.carriers.empty() && depth_ == 0) {
        trace_.outer_line = trace_.outer_line.value_or(line);
      }
    }
    // A lookup beside an unnest is not the whole of its side.
    return {left.source || right.source,
            left.source || right.source ? left.table || right.table : left.table && right.table};
  }

  Reach VisitFrom(TableRef& ref, From& from) {
    Reach reach;
    if (ref.type == RefType::JOIN) {
      return from.reaches[&ref] = VisitJoin(ref.Cast<duckdb::JoinRef>(), from);
    }
    if (ref.type == RefType::BASE_TABLE) {
      reach = ReachOfName(ref.Cast<duckdb::BaseTableRef>());
    } else if (ref.type == RefType::SUBQUERY) {
      reach = Visit(*ref.Cast<duckdb::SubqueryRef>().subquery->node, true);
    } else if (ref.type == RefType::PIVOT) {
      From inner;
      reach = VisitFrom(*ref.Cast<duckdb::PivotRef>().source, inner);
    } else if (ref.type == RefType::TABLE_FUNCTION) {
      reach.table = !IsRowGenerator(CalledName(*ref.Cast<duckdb::TableFunctionRef>().function));
    } else {
      return {};
    }
    if (ref.alias.empty() && (ref.type == RefType::SUBQUERY || ref.type == RefType::PIVOT)) {
      ref.alias = duckdb::Identifier(fmt::format("__silt_subquery_{}", from.reaches.size()));
    }
    if (reach.source) {
      from.carriers.push_back(&ref);
    } else if (!reach.table && ref.type != RefType::BASE_TABLE) {
      from.laterals.push_back(QuoteName(AliasOf(ref)));
    }
    return from.reaches[&ref] = reach;
  }

  // Returns whether a row passes it only if another table has a match.
  bool VisitExpression(Expression& expression, bool& reads_table) {
    bool is_lookup = false;
    if (expression.GetExpressionClass() == Class::SUBQUERY) {
      const auto& subquery = expression.Cast<duckdb::SubqueryExpression>();
      ++depth_;
      const bool has_table = Visit(*subquery.Subquery()->node, false).table;
      --depth_;
      reads_table |= has_table;
      is_lookup = has_table && (subquery.GetSubqueryType() == duckdb::SubqueryType::EXISTS ||
                                subquery.GetSubqueryType() == duckdb::SubqueryType::ANY);
    }
    duckdb::ParsedExpressionIterator::EnumerateChildren(expression, [&](Expression& child) {
      bool has_table = false;
      is_lookup |= VisitExpression(child, has_table) &&
                   expression.GetExpressionClass() == Class::CONJUNCTION;
      is_lookup |=
          has_table && expression.GetExpressionType() == duckdb::ExpressionType::COMPARE_EQUAL;
      reads_table |= has_table;
    });
    return is_lookup;
  }

  // As in LEFT JOIN d ... WHERE d.id IS NOT NULL.
  static bool AsksForMatch(const Expression& test, const From& from) {
    const auto is_of_lookup = [&](const Expression& part) {
      return part.GetExpressionClass() == Class::COLUMN_REF &&
             std::ranges::any_of(from.reaches, [&](const auto& entry) {
               return entry.second.is_lookup() && entry.first->type != RefType::JOIN &&
                      part.Cast<duckdb::ColumnRefExpression>().ColumnNames()[0] ==
                          AliasOf(*entry.first);
             });
    };
    return from.has_outer_join &&
           test.GetExpressionType() == duckdb::ExpressionType::OPERATOR_IS_NOT_NULL &&
           Any(test, is_of_lookup);
  }

  static void SplitConjunction(Expression* test, std::vector<Expression*>& parts) {
    if (test != nullptr && test->GetExpressionType() == duckdb::ExpressionType::CONJUNCTION_AND) {
      for (const auto& part : test->Cast<duckdb::ConjunctionExpression>().GetChildren()) {
        SplitConjunction(part.get(), parts);
      }
    } else if (test != nullptr) {
      parts.push_back(test);
    }
  }

  Reach VisitSelect(duckdb::SelectNode& select, bool gives_ids) {
    From from;
    VisitFrom(*select.from_table, from);
    bool reads_table = std::ranges::any_of(std::views::values(from.reaches), &Reach::table);
    std::vector<Expression*> tests;
    SplitConjunction(select.where_clause.get(), tests);
    std::set<const Expression*> lookups;
    for (Expression* test : tests) {
      if (VisitExpression(*test, reads_table) || AsksForMatch(*test, from)) {
        lookups.insert(test);
        from.inner_line = from.inner_line.value_or(LineOf(test->GetQueryLocation()));
      }
    }
    for (const auto& output : select.select_list) {
      VisitExpression(*output, reads_table);
    }
    if (from.carriers.empty()) {
      return {.table = reads_table};
    }
    if (from.inner_line && depth_ == 0) {
      trace_.inner_line = trace_.inner_line.value_or(*from.inner_line);
      if (request_.binds) {
        trace_.unmatched.push_back(Unmatched(*select.from_table, from, tests, lookups));
      }
    }
    PassIdsOn(select, from, gives_ids);
    return {gives_ids, gives_ids && reads_table};
  }

  static void PassIdsOn(duckdb::SelectNode& select, const From& from, bool gives_ids) {
    bool aggregates = !select.groups.group_expressions.empty() || select.having ||
                      select.aggregate_handling == duckdb::AggregateHandling::FORCE_AGGREGATES;
    for (const auto& output : select.select_list) {
      duckdb::ParsedExpressionIterator::VisitExpressionMutable<duckdb::StarExpression>(
          *output, [&](duckdb::StarExpression& star) {
            const auto is_named = [&](const TableRef* carrier) {
              return star.RelationName().empty() || star.RelationName() == AliasOf(*carrier);
            };
            if (!star.Expression() && std::ranges::any_of(from.carriers, is_named)) {
              star.ExcludeListMutable().emplace(duckdb::Identifier(kRowIdColumn));
            }
          });
      aggregates |= Any(*output, [](const Expression& part) {
        return part.GetExpressionClass() == Class::FUNCTION && IsCommonAggregate(CalledName(part));
      });
    }
    if (!gives_ids) {
      return;
    }
    const std::string id = QuoteColumn(AliasOf(*from.carriers[0]), kRowIdColumn);
    select.select_list.push_back(std::move(
        Parsed(fmt::format("SELECT {} AS {}", aggregates ? "list(" + id + ")" : id, kRowIdColumn))
            ->select_list[0]));
    if (!aggregates) {
      return;
    }
    // GROUP BY ALL takes no unnest in its own SELECT.
    const auto outer = Parsed(fmt::format("SELECT * REPLACE (unnest({0}) AS {0}) FROM ({1})",
                                          kRowIdColumn, select.ToString()));
    select.select_list = std::move(outer->select_list);
    select.from_table = std::move(outer->from_table);
    select.where_clause = nullptr;
    select.having = nullptr;
    select.qualify = nullptr;
    select.groups = {};
    select.aggregate_handling = outer->aggregate_handling;
    select.sample = nullptr;
    select.modifiers.clear();
  }

  // With `input` in place of the first carrier, and without the lookups if `drops_lookups`.
  static duckdb::unique_ptr<TableRef> Rebuilt(TableRef& ref, From& from, TableRef& input,
                                              bool drops_lookups) {
    if (drops_lookups && from.reaches[&ref].is_lookup()) {
      return nullptr;
    }
    auto copy = (&ref == from.carriers[0] ? input : ref).Copy();
    if (ref.type != RefType::JOIN) {
      return copy;
    }
    auto& join = copy->Cast<duckdb::JoinRef>();
    join.left = Rebuilt(*ref.Cast<duckdb::JoinRef>().left, from, input, drops_lookups);
    join.right = Rebuilt(*ref.Cast<duckdb::JoinRef>().right, from, input, drops_lookups);
    return join.left && join.right ? std::move(copy)
                                   : std::move(join.left ? join.left : join.right);
  }

  std::string Unmatched(TableRef& tree, From& from, const std::vector<Expression*>& tests,
                        const std::set<const Expression*>& lookups) const {
    std::vector<std::string> definitions;
    std::ranges::transform(common_, std::back_inserter(definitions), &CommonTable::definition);
    TableRef& carrier = *from.carriers[0];
    const std::string alias = QuoteName(AliasOf(carrier));
    const bool is_source =
        carrier.type == RefType::BASE_TABLE &&
        carrier.Cast<duckdb::BaseTableRef>().GetQualifiedName().Path().size() > 1;
    // What comes between the source and the join is computed once, since it need not be repeatable.
    definitions.push_back(fmt::format("__silt_input AS {} (SELECT *{}, {} AS __silt_part FROM {})",
                                      is_source ? "NOT MATERIALIZED" : "MATERIALIZED",
                                      is_source && request_.has_metadata ? ", _metadata" : "",
                                      is_source ? "0" : "row_number() OVER ()",
                                      carrier.ToString()));
    const std::string with = fmt::format(
        "WITH {}{}", std::ranges::any_of(common_, &CommonTable::is_recursive) ? "RECURSIVE " : "",
        Join(definitions, ", "));
    const auto input = std::move(Parsed("FROM __silt_input AS " + alias)->from_table);
    const auto parts = [&](const std::vector<std::string>& laterals) {
      return fmt::format("SELECT {0}.{1} AS id, hash({0}.__silt_part{2}{3}) AS part", alias,
                         kRowIdColumn, laterals.empty() ? "" : ", ", Join(laterals, ", "));
    };
    std::string outputs = parts(from.laterals);
    std::string alone = Rebuilt(tree, from, *input, true)->ToString();
    if (!request_.binds(fmt::format("{} {} FROM {}", with, outputs, alone))) {
      outputs = parts({});
      alone = input->ToString();
    }
    std::string own_tests = "true";
    std::string joining_tests = "true";
    for (const Expression* test : tests) {
      const std::string part = " AND " + Enclose(test->ToString());
      if (!lookups.contains(test) &&
          request_.binds(fmt::format("{} {} FROM {} WHERE true{}", with, outputs, alone, part))) {
        own_tests += part;
      } else if (lookups.contains(test) || (from.has_cross_join && Compares(*test))) {
        joining_tests += part;
      }
    }
    return fmt::format(
        "{0}, __silt_matched AS MATERIALIZED ({1} FROM {2} WHERE {3} AND {4}) "
        "SELECT id, id IN (SELECT id FROM __silt_matched) AS is_partial FROM ("
        "FROM ({1} FROM {5} WHERE {3}) ANTI JOIN __silt_matched USING (id, part))",
        with, outputs, Rebuilt(tree, from, *input, false)->ToString(), own_tests, joining_tests,
        alone);
  }

  // Whether it relates columns to each other, as the condition of a join does.
  static bool Compares(const Expression& test) {
    int sides = 0;
    duckdb::ParsedExpressionIterator::EnumerateChildren(test, [&](const Expression& side) {
      const auto is_column = [](const Expression& part) {
        return part.GetExpressionClass() == Class::COLUMN_REF;
      };
      sides += Any(side, is_column) ? 1 : 0;
    });
    return sides > 1;
  }

  std::string_view sql_;
  const JoinTraceRequest& request_;
  std::vector<CommonTable> common_;  // Those in scope.
  int depth_ = 0;                    // In subqueries of expressions.
  JoinTrace trace_;
};

}  // namespace

JoinTrace TraceJoins(std::string_view query, const JoinTraceRequest& request) {
  const std::string sql = ToDuckDbSql(query);
  return JoinTracer(sql, request).Run(*ParseOneQuery(sql)->node);
}

}  // namespace silt::engine
