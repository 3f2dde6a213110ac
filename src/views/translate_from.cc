// FROM clauses.

#include "base/strings.h"
#include "engine/analysis/query_facts.h"
#include "engine/sql/dialect.h"
#include "engine/sql/parse.h"
#include "views/translator.h"

namespace silt::views {
namespace {

using duckdb::JoinRefType;
using duckdb::JoinType;
using duckdb::TableReferenceType;

Rel Renamed(Rel rel, const engine::TableName& table, const std::vector<std::string>& names) {
  for (size_t i = 0; i < rel.columns.size(); ++i) {
    rel.columns[i] = {i < names.size() ? names[i] : rel.columns[i].name, rel.columns[i].id, table};
  }
  return rel;
}

Rel WithOwnColumns(Node* node, const std::vector<std::string>& names) {
  Rel rel{node};
  for (size_t i = 0; i < names.size(); ++i) {
    rel.columns.push_back({names[i], node->own[i]});
  }
  return rel;
}

bool IsUnnest(const duckdb::TableRef& table) {
  if (table.type != TableReferenceType::TABLE_FUNCTION) {
    return false;
  }
  const auto& call = table.Cast<duckdb::TableFunctionRef>();
  const auto* function = As<duckdb::FunctionExpression>(call.function);
  return function != nullptr && function->FunctionName() == "unnest" &&
         function->GetArguments().size() == 1 &&
         call.with_ordinality == duckdb::OrdinalityType::WITHOUT_ORDINALITY;
}

}  // namespace

Rel Translator::From(duckdb::TableRef& table, const Names* outer) {
  if (table.sample) {
    throw Underivable("a sample");
  }
  Rel rel;
  engine::TableName name = {Spelled(table.alias)};
  switch (table.type) {
    case TableReferenceType::JOIN:
      return JoinOf(table.Cast<duckdb::JoinRef>(), outer);
    case TableReferenceType::EMPTY_FROM: {
      std::vector<std::string> unused;
      return {build_.Constant("SELECT true", unused)};
    }
    case TableReferenceType::BASE_TABLE:
      rel = Named(table.Cast<duckdb::BaseTableRef>());
      name = table.alias.empty() ? rel.columns[0].table : name;
      break;
    case TableReferenceType::SUBQUERY:
      rel = Query(*table.Cast<duckdb::SubqueryRef>().subquery->node, outer);
      break;
    case TableReferenceType::PIVOT:
      throw Underivable("PIVOT or UNPIVOT");
    default:
      rel = Constant(table);
  }
  return Renamed(rel, name, Spelled(table.column_name_alias));
}

Rel Translator::Named(duckdb::BaseTableRef& table) {
  engine::TableName name = Spelled(table.GetQualifiedName().Path());
  std::erase(name, "");
  if (table.at_clause) {
    throw Underivable("time travel");
  }
  for (size_t i = ctes_.size(); name.size() == 1 && i-- > 0;) {
    if (const Cte cte = ctes_[i]; EqualsIgnoreCase(cte.name, name[0])) {
      // It sees only those before it.
      const auto all =
          std::exchange(ctes_, {ctes_.begin(), ctes_.begin() + static_cast<ptrdiff_t>(i)});
      const size_t first_node = plan_.nodes.size();
      const Rel rel = Query(*cte.info->query_node->Copy());
      const bool is_repeat = !used_ctes_.insert(cte.info->query_node->ToString()).second;
      for (size_t n = first_node; is_repeat && n < plan_.nodes.size(); ++n) {
        plan_.nodes[n]->is_repeat = true;
      }
      ctes_ = all;
      return Renamed(rel, name, Spelled(cte.info->aliases));
    }
  }
  const engine::TableName stored = session_.warehouse().Resolve(name);
  if (const auto view = session_.warehouse().ViewQuery(stored)) {
    const auto all = std::exchange(ctes_, {});
    const Rel rel = Query(*engine::ParseOneQuery(engine::ToDuckDbSql(*view))->node);
    ctes_ = all;
    return Renamed(rel, name, {});
  }
  if (!session_.warehouse().HasTable(stored)) {
    throw Underivable("{}, which is no Delta table", engine::DisplayName(name));
  }
  std::vector<std::string> names;
  Node* scan = build_.Scan(stored, names);
  return Renamed(WithOwnColumns(scan, names), name, {});
}

Rel Translator::Constant(const duckdb::TableRef& table) {
  const std::string query = "FROM " + table.ToString();
  const engine::QueryFacts facts = engine::AnalyzeQuery(query);
  if (!facts.files.empty()) {
    throw Underivable("the files {}, which have no log of changes", facts.files[0]);
  }
  const auto is_special = [&](const std::string& function) {
    const auto kind = session_.LookUpFunction(function).kind;
    return kind == engine::FunctionFacts::Kind::kVolatile ||
           kind == engine::FunctionFacts::Kind::kMacro;
  };
  if (!facts.tables.empty() || !facts.table_functions.empty() || facts.has_hidden_input ||
      facts.clock || std::ranges::any_of(facts.functions, is_special)) {
    throw Underivable("the table {}", Excerpt(table.ToString()));
  }
  std::vector<std::string> names;
  Node* node = build_.Constant(query, names);
  return WithOwnColumns(node, names);
}

// FROM t, unnest(t.list) AS u(item)
Rel Translator::Unnested(Rel left, duckdb::TableFunctionRef& table, const Names* outer) {
  const Names names{.columns = left.columns, .outer = outer};
  Resolve(session_, names, table.function);
  JoinSubqueries(left.node, names, table.function);
  Columns ids;
  left.node = build_.Compute(left.node, {ToExpression(*table.function)}, ids);
  left.columns.push_back(
      {table.column_name_alias.empty() ? "unnest" : Spelled(table.column_name_alias[0]),
       ids[0],
       {Spelled(table.alias)}});
  return left;
}

Rel Translator::JoinOf(duckdb::JoinRef& join, const Names* outer) {
  if (join.ref_type == JoinRefType::ASOF || join.ref_type == JoinRefType::POSITIONAL) {
    throw Underivable("{} JOIN", join.ref_type == JoinRefType::ASOF ? "ASOF" : "POSITIONAL");
  }
  const Rel left = From(*join.left, outer);
  if (join.ref_type == JoinRefType::CROSS && IsUnnest(*join.right)) {
    return Unnested(left, join.right->Cast<duckdb::TableFunctionRef>(), outer);
  }
  const Names left_names{.columns = left.columns, .outer = outer};
  const Rel right = From(*join.right, &left_names);
  const Names right_names{.columns = right.columns};
  Rel rel{.columns = left.columns};
  rel.columns.insert(rel.columns.end(), right.columns.begin(), right.columns.end());
  const Names names{.columns = rel.columns, .outer = outer};

  std::vector<std::string> shared = Spelled(join.using_columns);
  for (const NamedColumn& column : left.columns) {
    if (join.ref_type == JoinRefType::NATURAL && !column.is_hidden &&
        right_names.Find({}, column.name) != nullptr) {
      shared.push_back(column.name);
    }
  }
  std::vector<std::string> equalities;
  for (const std::string& name : shared) {
    const NamedColumn* a = left_names.Find({}, name);
    const NamedColumn* b = right_names.Find({}, name);
    if (a == nullptr || b == nullptr) {
      throw Underivable("USING ({})", name);
    }
    equalities.push_back(NameOf(a->id) + " = " + NameOf(b->id));
  }
  SyntaxPtr condition =
      shared.empty() ? std::move(join.condition) : ParseSyntax(Join(equalities, " AND "));
  Resolve(session_, names, condition);
  if (join.type == JoinType::INNER) {
    rel.node = build_.InnerJoin(left.node, right.node);
    Where(rel.node, names, std::move(condition));
    MergeUsing(rel, left.columns.size(), shared, join.type);
    return rel;
  }

  std::vector<Predicate> predicates;
  for (const SyntaxPtr& part : Conjuncts(std::move(condition))) {
    if (HasSubquery(*part)) {
      throw Underivable("a subquery in the condition of an outer, semi or anti join");
    }
    predicates.push_back(ToPredicate(*part));
  }
  if (join.type == JoinType::SEMI || join.type == JoinType::ANTI) {
    const auto side = join.type == JoinType::SEMI ? Node::Side::kSemi : Node::Side::kAnti;
    return {build_.SideJoin(side, left.node, right.node, predicates), left.columns};
  }
  if (join.type == JoinType::LEFT) {
    rel.node = build_.SideJoin(Node::Side::kLeft, left.node, right.node, predicates);
  } else if (join.type == JoinType::RIGHT) {
    rel.node = build_.SideJoin(Node::Side::kLeft, right.node, left.node, predicates);
  } else {
    rel = FullJoin(left, right, predicates);
  }
  MergeUsing(rel, left.columns.size(), shared, join.type);
  return rel;
}

// The left join, and the rows of the right side that have no match.
Rel Translator::FullJoin(const Rel& left, const Rel& right,
                         const std::vector<Predicate>& predicates) {
  Rel rel{.columns = left.columns};
  rel.columns.insert(rel.columns.end(), right.columns.begin(), right.columns.end());
  std::vector<Expression> padded = rel.Values();
  std::fill_n(padded.begin(), left.columns.size(), Expression{"NULL"});
  Node* matched = build_.SideJoin(Node::Side::kLeft, left.node, right.node, predicates);
  Node* unmatched = build_.SideJoin(Node::Side::kAnti, right.node, left.node, predicates);
  rel.node = build_.Union({matched, unmatched}, {rel.Values(), padded});
  for (size_t i = 0; i < rel.columns.size(); ++i) {
    rel.columns[i].id = rel.node->own[i];
  }
  return rel;
}

// Each pair becomes one column, which stands where the left one did.
void Translator::MergeUsing(Rel& joined, size_t left_count, const std::vector<std::string>& shared,
                            JoinType type) {
  for (const std::string& name : shared) {
    const auto is_it = [&](const NamedColumn& column) {
      return !column.is_hidden && EqualsIgnoreCase(column.name, name);
    };
    const auto middle = joined.columns.begin() + static_cast<ptrdiff_t>(left_count++);
    const auto a = std::find_if(joined.columns.begin(), middle, is_it);
    const auto b = std::find_if(middle, joined.columns.end(), is_it);
    Columns ids;
    const Expression either{fmt::format("coalesce({}, {})", NameOf(a->id), NameOf(b->id)),
                            {a->id, b->id}};
    joined.node = build_.Compute(
        joined.node,
        {type == JoinType::OUTER ? either
                                 : Expression::Of(type == JoinType::RIGHT ? b->id : a->id)},
        ids);
    a->is_hidden = b->is_hidden = true;
    joined.columns.insert(a, {.name = a->name, .id = ids[0], .is_merged = true});
  }
}

}  // namespace silt::views
