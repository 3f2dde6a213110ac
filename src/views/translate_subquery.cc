// Subqueries in expressions, which become joins.

#include "base/strings.h"
#include "engine/sql/quote.h"
#include "views/translator.h"

namespace silt::views {
namespace {

using duckdb::SubqueryExpression;
using duckdb::SubqueryType;
using Use = Correlation::Use;

// Whether `value` compares so with the subquery's one column.
Predicate Compared(const SubqueryExpression& subquery, const Rel& inner) {
  if (inner.columns.size() != 1) {
    throw Underivable("IN with several columns");
  }
  duckdb::ComparisonExpression test(subquery.GetComparisonType(), subquery.GetChild()->Copy(),
                                    Reference(inner.columns[0].id));
  return ToPredicate(test);
}

std::vector<Predicate> With(std::vector<Predicate> predicates, Predicate more) {
  predicates.push_back(std::move(more));
  return predicates;
}

}  // namespace

void Translator::Where(Node*& node, const Names& names, SyntaxPtr condition,
                       std::vector<Predicate>* correlated) {
  std::vector<SyntaxPtr> parts = Conjuncts(std::move(condition));
  std::ranges::stable_partition(parts, [](const SyntaxPtr& part) { return !HasSubquery(*part); });
  for (SyntaxPtr& part : parts) {
    if (JoinAsCondition(node, names, part)) {
      continue;
    }
    JoinSubqueries(node, names, part);
    Predicate predicate = ToPredicate(*part);
    if (correlated != nullptr && !node->Offers(predicate.columns)) {
      correlated->push_back(std::move(predicate));
    } else if (auto* between = As<duckdb::BetweenExpression>(part);
               between != nullptr && predicate.reads_clock) {
      const std::string input = between->Input().ToString();
      Where(node, names,
            ParseSyntax(fmt::format("({0}) >= ({1}) AND ({0}) <= ({2})", input,
                                    between->LowerBound().ToString(),
                                    between->UpperBound().ToString())));
    } else {
      node = build_.Restrict(node, std::move(predicate));
    }
  }
}

// EXISTS, NOT EXISTS and IN, where they are all of a condition.
bool Translator::JoinAsCondition(Node*& node, const Names& names, SyntaxPtr& conjunct) {
  const bool is_negated = conjunct->GetExpressionType() == duckdb::ExpressionType::OPERATOR_NOT;
  auto* subquery = As<SubqueryExpression>(
      is_negated ? conjunct->Cast<duckdb::OperatorExpression>().GetChildren()[0] : conjunct);
  const bool is_exists = subquery != nullptr && subquery->GetSubqueryType() == SubqueryType::EXISTS;
  if (!is_exists &&
      (subquery == nullptr || is_negated || subquery->GetSubqueryType() != SubqueryType::ANY)) {
    return false;
  }
  if (!is_exists) {
    JoinSubqueries(node, names, subquery->GetChildMutable());
  }
  Correlation correlation{is_exists ? Use::kExists : Use::kValues, node};
  const Rel inner = Query(*subquery->Subquery()->node, &names, &correlation);
  if (!is_exists) {
    correlation.predicates.push_back(Compared(*subquery, inner));
  }
  node = build_.SideJoin(is_negated ? Node::Side::kAnti : Node::Side::kSemi, node, inner.node,
                         correlation.predicates);
  return true;
}

void Translator::JoinSubqueries(Node*& node, const Names& names, SyntaxPtr& syntax) {
  ForEachChild(*syntax, [&](SyntaxPtr& child) { JoinSubqueries(node, names, child); });
  auto* subquery = As<SubqueryExpression>(syntax);
  if (subquery == nullptr) {
    return;
  }
  const SubqueryType type = subquery->GetSubqueryType();
  Correlation correlation{type == SubqueryType::SCALAR ? Use::kScalar : Use::kValues, node};
  correlation.use = type == SubqueryType::EXISTS ? Use::kExists : correlation.use;
  const Rel inner = Query(*subquery->Subquery()->node, &names, &correlation);
  if (type == SubqueryType::SCALAR) {
    Replace(syntax, Scalar(node, inner, correlation));
  } else if (type == SubqueryType::EXISTS) {
    node = build_.SideJoin(Node::Side::kMark, node, inner.node, correlation.predicates);
    Replace(syntax, Reference(node->own[0]));
  } else {
    Replace(syntax, Quantified(node, inner, correlation, *subquery));
  }
}

// x IN (query) is NULL if there is no match, and either side has a NULL to compare.
SyntaxPtr Translator::Quantified(Node*& node, const Rel& inner, const Correlation& correlation,
                                 const SubqueryExpression& subquery) {
  const auto mark = [&](const std::vector<Predicate>& predicates) {
    node = build_.SideJoin(Node::Side::kMark, node, inner.node, predicates);
    return NameOf(node->own[0]);
  };
  const std::string matches = mark(With(correlation.predicates, Compared(subquery, inner)));
  const ColumnId value = inner.columns[0].id;
  const std::string has_null =
      mark(With(correlation.predicates, {{NameOf(value) + " IS NULL", {value}}}));
  const std::string has_rows = mark(correlation.predicates);
  return ParseSyntax(fmt::format(
      "CASE WHEN {} THEN true WHEN {} OR ({} AND ({}) IS NULL) THEN NULL ELSE false END", matches,
      has_null, has_rows, subquery.GetChild()->ToString()));
}

SyntaxPtr Translator::Scalar(Node*& node, const Rel& inner, Correlation& correlation) {
  if (correlation.value) {
    node = build_.SideJoin(Node::Side::kLeft, node, inner.node, correlation.predicates);
    return std::move(correlation.value);
  }
  const ColumnId id = inner.columns[0].id;
  const Node* below = inner.node->kind == Node::Kind::kProject ? inner.node->inputs[0] : inner.node;
  const auto multiplies = [](const Computed& each) { return each.value.multiplies_rows; };
  if (correlation.predicates.empty() && below->kind == Node::Kind::kAggregate &&
      below->keys.empty() && std::ranges::none_of(inner.node->computed, multiplies)) {
    node = build_.InnerJoin(node, inner.node);
    return Reference(id);
  }
  const std::vector<Call> calls = {
      build_.MakeCall("count", {"count(*)"}, "1"),
      build_.MakeCall("max", {"max(" + NameOf(id) + ")", {id}}, NameOf(id))};
  if (correlation.predicates.empty()) {
    node = build_.InnerJoin(node, build_.Aggregate(inner.node, {}, calls));
  } else {
    Node* grouped = GroupByOuter(inner.node, calls, correlation);
    node = build_.SideJoin(Node::Side::kLeft, node, grouped, correlation.predicates);
  }
  return ParseSyntax(fmt::format(
      "CASE WHEN {} > 1 THEN error({}) ELSE {} END", NameOf(calls[0].id),
      engine::QuoteText("More than one row returned by a subquery used as an expression"),
      NameOf(calls[1].id)));
}

Node* Translator::GroupByOuter(Node* inner, std::vector<Call> calls, Correlation& correlation) {
  std::vector<Expression> inner_sides;
  std::vector<Expression> outer_sides;
  for (const Predicate& predicate : correlation.predicates) {
    for (size_t first = 0; first < predicate.sides.size(); ++first) {
      const Expression& a = predicate.sides[first];
      const Expression& b = predicate.sides[1 - first];
      if (a.columns.empty() || predicate.reads_clock || !inner->Offers(a.columns) ||
          !correlation.outer->Offers(b.columns)) {
        continue;
      }
      const ColumnType a_type = build_.TypeOf(build_.Declare(a));
      const ColumnType b_type = build_.TypeOf(build_.Declare(b));
      if (a_type.sql == b_type.sql || (a_type.stored.IsInteger() && b_type.stored.IsInteger())) {
        inner_sides.push_back(a);
        outer_sides.push_back(b);
      }
    }
  }
  const bool is_by_equality = inner_sides.size() == correlation.predicates.size() &&
                              std::ranges::all_of(calls, [&](const Call& call) {
                                return inner->Offers(call.whole.columns);
                              });
  Columns keys;
  if (is_by_equality) {
    inner = build_.Compute(inner, inner_sides, keys);
  } else {
    // Each combination of outer values is joined with the rows that it sees.
    ColumnSet used;
    for (const Predicate& predicate : correlation.predicates) {
      used.insert(predicate.columns.begin(), predicate.columns.end());
    }
    for (const Call& call : calls) {
      used.insert(call.whole.columns.begin(), call.whole.columns.end());
    }
    std::ranges::copy_if(used, std::back_inserter(keys),
                         [&](ColumnId column) { return correlation.outer->Offers({column}); });
    inner = build_.InnerJoin(inner, build_.Aggregate(correlation.outer, keys, {}));
    for (Predicate& predicate : correlation.predicates) {
      inner = build_.Restrict(inner, std::move(predicate));
    }
    correlation.predicates.assign(keys.size(), {.matches_nulls = true});
    outer_sides.clear();
    std::ranges::transform(keys, std::back_inserter(outer_sides), Expression::Of);
  }
  Node* grouped = build_.Aggregate(inner, keys, std::move(calls), true);
  for (size_t i = 0; i < keys.size(); ++i) {
    Predicate& predicate = correlation.predicates[i];
    const ColumnId key = std::ranges::find(grouped->keys, keys[i], &KeyPair::left)->right;
    predicate.sql =
        fmt::format("({}) {} {}", outer_sides[i].sql,
                    predicate.matches_nulls ? "IS NOT DISTINCT FROM" : "=", NameOf(key));
    predicate.columns = outer_sides[i].columns;
    predicate.columns.insert(key);
    predicate.sides = {outer_sides[i], Expression::Of(key)};
  }
  return grouped;
}

Rel Translator::Correlated(Select& select, Correlation& correlation) {
  bool has_window = false;
  select.ForEachLate([&](SyntaxPtr& syntax) {
    has_window |= AnyPart(*syntax, [](Syntax& part) { return part.IsWindow(); });
  });
  const bool aggregates = Aggregates(select);
  const bool is_scalar = correlation.use == Use::kScalar;
  const bool takes_first = is_scalar && select.limit == 1 && !aggregates;
  const bool keeps_existence = correlation.use == Use::kExists && select.limit != 0;
  if (has_window || !select.groups.empty() || select.having || !select.distinct_on.empty() ||
      select.offset != 0 || (select.limit && !takes_first && !keeps_existence) ||
      (aggregates && !is_scalar) || (select.is_distinct && is_scalar)) {
    throw Underivable("a correlated subquery with GROUP BY, HAVING, DISTINCT, LIMIT or a window");
  }
  if (correlation.use == Use::kExists) {
    return {select.node};
  }
  if (takes_first) {
    JoinSubqueries(select.node, select.names, select.outputs[0]);
    std::string order;
    for (duckdb::OrderByNode& each : select.orders) {
      JoinSubqueries(select.node, select.names, each.expression);
      order += (order.empty() ? " ORDER BY " : ", ") + each.ToString();
    }
    select.outputs[0] =
        ParseSyntax(fmt::format("first({}{})", select.outputs[0]->ToString(), order));
  } else if (!aggregates) {
    select.is_distinct = false;
    return Arrange(select);
  }

  // Where no row is joined, each aggregate has the value that it has over no rows.
  std::vector<Call> calls = {build_.MakeCall("count", {"count(*)"}, "1")};
  const std::function<void(SyntaxPtr&)> extract = [&](SyntaxPtr& syntax) {
    if (!IsAggregateCall(session_, *syntax)) {
      return ForEachChild(*syntax, extract);
    }
    JoinSubqueries(select.node, select.names, syntax);
    const Call& call = calls.emplace_back(ToCall(syntax->Cast<duckdb::FunctionExpression>()));
    if (std::ranges::none_of(call.whole.columns,
                             [&](ColumnId c) { return select.node->Offers({c}); }) &&
        !call.whole.columns.empty()) {
      throw Underivable("an aggregate of an outer query's columns");
    }
    const auto empty = session_.Query(fmt::format("SELECT {} FROM ({}) WHERE false", call.whole.sql,
                                                  build_.NullRow(call.whole.columns)))[0][0];
    Replace(syntax, !empty ? Reference(call.id)
                           : ParseSyntax(fmt::format("if({} IS NULL, CAST({} AS {}), {})",
                                                     NameOf(calls[0].id), engine::QuoteText(*empty),
                                                     build_.TypeOf(call.id).sql, NameOf(call.id))));
  };
  extract(select.outputs[0]);
  if (HasSubquery(*select.outputs[0])) {
    throw Underivable("a subquery beside the aggregates of a correlated subquery");
  }
  correlation.value = std::move(select.outputs[0]);
  return {GroupByOuter(select.node, calls, correlation)};
}

}  // namespace silt::views
