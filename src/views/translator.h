#pragma once

#include "duckdb/parser/query_node/list.hpp"
#include "duckdb/parser/tableref/list.hpp"
#include "views/builder.h"
#include "views/names.h"

// The inside of Translate. Its files take queries, FROM clauses, SELECTs and subqueries in turn.
namespace silt::views {

struct Rel {
  Node* node = nullptr;
  std::vector<NamedColumn> columns;

  std::vector<Expression> Values() const;
};

// How a subquery depends on the row of its outer query.
struct Correlation {
  enum class Use : uint8_t { kExists, kValues, kScalar };

  Use use = Use::kValues;
  Node* outer = nullptr;
  // What the subquery's rows must meet for that row, which the caller joins them on.
  std::vector<Predicate> predicates;
  // For an aggregate that has no row for it: the subquery's value, over the joined columns.
  SyntaxPtr value;
};

// A SELECT whose names are resolved.
struct Select {
  Node* node = nullptr;
  Names names;
  std::vector<std::string> output_names;
  std::vector<SyntaxPtr> outputs;
  std::vector<SyntaxPtr> groups;
  std::vector<std::set<size_t>> grouping_sets;
  SyntaxPtr having;
  SyntaxPtr qualify;
  std::vector<duckdb::OrderByNode> orders;
  bool is_distinct = false;
  std::vector<SyntaxPtr> distinct_on;
  std::optional<int64_t> limit;
  int64_t offset = 0;

  // Visits the expressions that are worked out after grouping.
  void ForEachLate(const std::function<void(SyntaxPtr&)>& visit);
};

class Translator {
 public:
  Translator(engine::Session& session, Plan& plan)
      : session_(session), build_(session, plan), plan_(plan) {}

  // `outer` are the names of the queries around it. With `correlation`, it may use them.
  Rel Query(duckdb::QueryNode& query, const Names* outer = nullptr,
            Correlation* correlation = nullptr);

 private:
  struct Cte {
    std::string name;
    const duckdb::CommonTableExpressionInfo* info;
  };

  // translate_query.cc
  Rel SetOperation(duckdb::SetOperationNode& operation, const Names* outer);
  Rel Subtract(const Rel& left, const Rel& right, bool intersects, bool keeps_copies);
  Rel Distinct(Rel rel);
  void ReadModifiers(duckdb::QueryNode& query, Select& select);
  Rel Arrange(Select& select);

  // translate_from.cc
  Rel From(duckdb::TableRef& table, const Names* outer);
  Rel Named(duckdb::BaseTableRef& table);
  Rel Constant(const duckdb::TableRef& table);
  Rel JoinOf(duckdb::JoinRef& join, const Names* outer);
  Rel Unnested(Rel left, duckdb::TableFunctionRef& table, const Names* outer);
  Rel FullJoin(const Rel& left, const Rel& right, const std::vector<Predicate>& predicates);
  void MergeUsing(Rel& joined, size_t left_count, const std::vector<std::string>& shared,
                  duckdb::JoinType type);

  // translate_select.cc
  Rel SelectOf(duckdb::SelectNode& query, const Names* outer, Correlation* correlation);
  void ReadOutputs(duckdb::SelectNode& query, Select& select);
  void ReadGroups(duckdb::SelectNode& query, Select& select);
  void ResolveHaving(Select& select, SyntaxPtr having);
  bool Aggregates(Select& select);
  void Group(Select& select);
  void SeparateTwins(Rel& rel);
  Node* GroupBySets(Select& select, Columns& keys, std::vector<Call>& calls);
  Call ToCall(duckdb::FunctionExpression& function);
  void AddWindows(Select& select);

  // translate_subquery.cc
  // Applies a condition. Parts that use the outer query's columns go to `correlated`, if given.
  void Where(Node*& node, const Names& names, SyntaxPtr condition,
             std::vector<Predicate>* correlated = nullptr);
  // Joins each subquery to `node`, and puts its value in its place.
  void JoinSubqueries(Node*& node, const Names& names, SyntaxPtr& syntax);
  bool JoinAsCondition(Node*& node, const Names& names, SyntaxPtr& conjunct);
  SyntaxPtr Quantified(Node*& node, const Rel& inner, const Correlation& correlation,
                       const duckdb::SubqueryExpression& subquery);
  SyntaxPtr Scalar(Node*& node, const Rel& inner, Correlation& correlation);
  // Groups the rows of a correlated subquery by the outer values that they belong to.
  Node* GroupByOuter(Node* inner, std::vector<Call> calls, Correlation& correlation);
  Rel Correlated(Select& select, Correlation& correlation);

  engine::Session& session_;
  Builder build_;
  Plan& plan_;
  std::vector<Cte> ctes_;
  std::set<std::string> used_ctes_;  // Their queries.
  int depth_ = 0;
};

}  // namespace silt::views
