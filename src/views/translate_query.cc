// Whole queries, set operations, and what follows a SELECT list: DISTINCT, ORDER BY and LIMIT.

#include "base/strings.h"
#include "engine/sql/dialect.h"
#include "engine/sql/parse.h"
#include "engine/sql/tokens.h"
#include "views/translate.h"
#include "views/translator.h"

namespace silt::views {
namespace {

using duckdb::ResultModifierType;
using duckdb::SetOperationType;

Columns IdsOf(const Rel& rel) {
  Columns ids;
  std::ranges::transform(rel.columns, std::back_inserter(ids), &NamedColumn::id);
  return ids;
}

// The values of `rel` in the order of `names`, with NULL for those that it lacks.
std::vector<Expression> ByName(const Rel& rel, const std::vector<NamedColumn>& names) {
  std::vector<Expression> values;
  const Names own{.columns = rel.columns};
  for (const NamedColumn& wanted : names) {
    const NamedColumn* column = own.Find({}, wanted.name);
    values.push_back(column != nullptr ? Expression::Of(column->id) : Expression{"NULL"});
  }
  return values;
}

// A position or an output's name comes before the input's columns here.
void ResolveOrdering(engine::Session& session, const Select& select, SyntaxPtr& syntax) {
  const auto* column = As<duckdb::ColumnRefExpression>(syntax);
  auto position = IntegerIn(syntax);
  for (size_t i = select.outputs.size(); column != nullptr && !column->IsQualified() && i-- > 0;) {
    if (EqualsIgnoreCase(select.output_names[i], ColumnName(*column))) {
      if (position && !select.outputs[*position - 1]->Equals(*select.outputs[i])) {
        throw Underivable("the name {}, which two outputs have", select.output_names[i]);
      }
      position = i + 1;
    }
  }
  if (position) {
    syntax = select.outputs.at(*position - 1)->Copy();
  } else {
    Resolve(session, select.names, syntax);
  }
}

// More rows than there can be, and few enough to reckon with.
constexpr int64_t kNoLimit = int64_t{1} << 48U;

int64_t CountIn(const SyntaxPtr& syntax, int64_t fallback) {
  const auto count = syntax ? IntegerIn(syntax) : fallback;
  if (!count) {
    throw Underivable("a LIMIT or OFFSET that is no plain number");
  }
  return std::min(*count, kNoLimit);
}

void CheckSameColumns(engine::Session& session, std::string_view query, const Plan& plan,
                      const Rel& rel) {
  const schema::Schema wanted = session.Describe(query);
  bool is_same = wanted.size() == rel.columns.size();
  for (size_t i = 0; is_same && i < wanted.size(); ++i) {
    const std::string& name = rel.columns[i].name;
    is_same = schema::SameType(wanted[i].type, plan.types.at(rel.columns[i].id).stored) &&
              (name.empty() || Lower(wanted[i].name).starts_with(Lower(name)));
  }
  if (!is_same) {
    throw Underivable("columns whose types or order depend on how the query is written");
  }
}

}  // namespace

std::vector<Expression> Rel::Values() const {
  std::vector<Expression> values;
  std::ranges::transform(IdsOf(*this), std::back_inserter(values), Expression::Of);
  return values;
}

void Select::ForEachLate(const std::function<void(SyntaxPtr&)>& visit) {
  std::ranges::for_each(outputs, visit);
  std::ranges::for_each(distinct_on, visit);
  for (duckdb::OrderByNode& order : orders) {
    visit(order.expression);
  }
  for (SyntaxPtr* clause : {&having, &qualify}) {
    if (*clause) {
      visit(*clause);
    }
  }
}

Rel Translator::Query(duckdb::QueryNode& query, const Names* outer, Correlation* correlation) {
  constexpr int kMostDepth = 100;
  if (++depth_ > kMostDepth) {
    throw Underivable("queries that are nested over {} deep", kMostDepth);
  }
  const size_t outer_ctes = ctes_.size();
  for (const auto& [name, info] : query.cte_map.map) {
    ctes_.push_back({Spelled(name), info.get()});
  }
  Rel rel;
  if (query.type == duckdb::QueryNodeType::SELECT_NODE) {
    rel = SelectOf(query.Cast<duckdb::SelectNode>(), outer, correlation);
  } else if (query.type == duckdb::QueryNodeType::SET_OPERATION_NODE) {
    rel = SetOperation(query.Cast<duckdb::SetOperationNode>(), outer);
    Select select{.node = rel.node, .names = {.columns = rel.columns}};
    for (const NamedColumn& column : rel.columns) {
      select.output_names.push_back(column.name);
      select.outputs.push_back(Reference(column.id));
    }
    ReadModifiers(query, select);
    rel = Arrange(select);
  } else {
    throw Underivable("a recursive common table expression");
  }
  ctes_.resize(outer_ctes);
  --depth_;
  return rel;
}

Rel Translator::SetOperation(duckdb::SetOperationNode& operation, const Names* outer) {
  std::vector<Rel> parts;
  parts.reserve(operation.children.size());
  for (const auto& child : operation.children) {
    parts.push_back(Query(*child, outer));
  }
  const SetOperationType type = operation.setop_type;
  Rel rel = parts[0];
  if (type == SetOperationType::EXCEPT || type == SetOperationType::INTERSECT) {
    for (size_t i = 1; i < parts.size(); ++i) {
      rel = Subtract(rel, parts[i], type == SetOperationType::INTERSECT, operation.setop_all);
    }
    return rel;
  }
  const bool is_by_name = type == SetOperationType::UNION_BY_NAME;
  for (const Rel& part : is_by_name ? parts : std::vector<Rel>()) {
    for (const NamedColumn& column : part.columns) {
      if (column.name.empty()) {
        throw Underivable("UNION BY NAME of a column that has no name");
      }
      if (Names{.columns = rel.columns}.Find({}, column.name) == nullptr) {
        rel.columns.push_back(column);
      }
    }
  }
  std::vector<Node*> inputs;
  std::vector<std::vector<Expression>> branches;
  for (const Rel& part : parts) {
    inputs.push_back(part.node);
    branches.push_back(is_by_name ? ByName(part, rel.columns) : part.Values());
  }
  rel.node = build_.Union(inputs, branches);
  for (size_t i = 0; i < rel.columns.size(); ++i) {
    rel.columns[i].id = rel.node->own[i];
  }
  return operation.setop_all ? rel : Distinct(rel);
}

// Counts each row on both sides.
Rel Translator::Subtract(const Rel& left, const Rel& right, bool intersects, bool keeps_copies) {
  std::vector<std::vector<Expression>> branches = {left.Values(), right.Values()};
  branches[0].insert(branches[0].end(), {{"1"}, {"NULL"}});
  branches[1].insert(branches[1].end(), {{"NULL"}, {"1"}});
  Rel rel = left;
  rel.node = build_.Union({left.node, right.node}, branches);
  const size_t width = rel.columns.size();
  std::vector<Call> counts;
  for (size_t i = 0; i < width + 2; ++i) {
    const ColumnId id = rel.node->own[i];
    if (i < width) {
      rel.columns[i].id = id;
    } else {
      counts.push_back(build_.MakeCall("count", {"count(" + NameOf(id) + ")", {id}}, NameOf(id)));
    }
  }
  rel.node = build_.Aggregate(rel.node, IdsOf(rel), counts);
  const std::string a = NameOf(counts[0].id);
  const std::string b = NameOf(counts[1].id);
  const ColumnSet both = {counts[0].id, counts[1].id};
  std::string copies =
      intersects ? fmt::format("least({}, {})", a, b) : fmt::format("{} - {}", a, b);
  if (!keeps_copies) {
    copies = intersects ? copies : fmt::format("if({} = 0, {}, 0)", b, a);
    rel.node = build_.Filter(rel.node, {{copies + " > 0", both}});
  } else {
    Columns unused;
    rel.node = build_.Compute(
        rel.node,
        {{.sql = "unnest(range(" + copies + "))", .columns = both, .multiplies_rows = true}},
        unused);
  }
  return rel;
}

Rel Translator::Distinct(Rel rel) {
  rel.node = build_.Aggregate(rel.node, IdsOf(rel), {});
  return rel;
}

void Translator::ReadModifiers(duckdb::QueryNode& query, Select& select) {
  for (const auto& modifier : query.modifiers) {
    if (modifier->type == ResultModifierType::DISTINCT_MODIFIER) {
      select.distinct_on =
          std::move(modifier->Cast<duckdb::DistinctModifier>().distinct_on_targets);
      select.is_distinct = select.distinct_on.empty();
    } else if (modifier->type == ResultModifierType::ORDER_MODIFIER && !select.limit) {
      select.orders = std::move(modifier->Cast<duckdb::OrderModifier>().orders);
    } else if (modifier->type == ResultModifierType::LIMIT_MODIFIER && !select.limit &&
               modifier->Cast<duckdb::LimitModifier>().limit_type ==
                   duckdb::LimitValueType::ROW_COUNT) {
      const auto& limit = modifier->Cast<duckdb::LimitModifier>();
      select.limit = CountIn(limit.limit, kNoLimit);
      select.offset = CountIn(limit.offset, 0);
    } else {
      throw Underivable("this form of LIMIT");
    }
  }
  // A table has no order.
  if (!select.limit && select.distinct_on.empty()) {
    select.orders.clear();
  }
  if (select.orders.size() == 1 &&
      As<duckdb::StarExpression>(select.orders[0].expression) != nullptr) {
    const duckdb::OrderByNode all = std::move(select.orders[0]);
    select.orders.clear();
    for (const SyntaxPtr& output : select.outputs) {
      select.orders.emplace_back(all.type, all.null_order, output->Copy());
    }
  } else {
    for (duckdb::OrderByNode& order : select.orders) {
      ResolveOrdering(session_, select, order.expression);
    }
  }
  for (SyntaxPtr& target : select.distinct_on) {
    ResolveOrdering(session_, select, target);
  }
}

Rel Translator::Arrange(Select& select) {
  std::vector<Expression> values;
  select.ForEachLate([&](SyntaxPtr& syntax) {
    JoinSubqueries(select.node, select.names, syntax);
    values.push_back(ToExpression(*syntax));
  });
  Columns ids;
  Rel rel{build_.Compute(select.node, values, ids)};
  auto next = ids.begin();
  for (const std::string& name : select.output_names) {
    rel.columns.push_back({name, *next++});
  }
  const Columns partition(next, next + std::ssize(select.distinct_on));
  next += std::ssize(partition);
  const ColumnSet order_columns(next, ids.end());
  std::string order;
  for (duckdb::OrderByNode& each : select.orders) {
    each.expression = Reference(*next++);
    order += each.ToString() + ", ";
  }
  order += kTieMarker;
  if (!partition.empty()) {
    Expression rank{
        fmt::format("row_number() OVER (PARTITION BY {} ORDER BY {})", ListOf(partition), order),
        order_columns};
    rank.columns.insert(partition.begin(), partition.end());
    const ColumnId id = build_.Declare(rank);
    rel.node = build_.Filter(build_.Window(rel.node, partition, {{id, rank}}, true),
                             {{NameOf(id) + " = 1", {id}}});
  }
  rel = select.is_distinct ? Distinct(rel) : rel;
  if (select.limit && !rel.node->Offers(order_columns)) {
    throw Underivable("DISTINCT with an ORDER BY of other columns");
  }
  if (select.limit) {
    rel.node = build_.Top(rel.node, order, order_columns, *select.limit, select.offset);
  }
  return rel;
}

Plan Translate(engine::Session& session, std::string_view query) {
  if (Lower(query).find("__silt_") != std::string::npos) {
    throw Underivable("a name that begins with __silt_");
  }
  Plan plan;
  try {
    const Rel rel =
        Translator(session, plan).Query(*engine::ParseOneQuery(engine::ToDuckDbSql(query))->node);
    CheckSameColumns(session, query, plan, rel);
    plan.root = rel.node;
    plan.outputs = IdsOf(rel);
  } catch (const engine::SqlError& error) {
    throw Underivable("a lateral join, or another part that needs its surroundings ({})",
                      Excerpt(error.what()));
  } catch (const duckdb::Exception& error) {
    throw Underivable("a part that does not parse by itself ({})",
                      Excerpt(duckdb::ErrorData(error).RawMessage()));
  }
  plan.Finish();
  return plan;
}

}  // namespace silt::views
