#pragma once

#include <string>
#include <vector>

#include "views/plan.h"

namespace silt::views {

// Adds nodes to a plan. Each call returns the node that then stands for the rows. Calls throw
// Underivable.
class Builder {
 public:
  Builder(engine::Session& session, Plan& plan) : session_(session), plan_(plan) {}

  // A column of the type that `value` has, or of that of the SQL `type`.
  ColumnId Declare(const Expression& value);
  ColumnId Declare(const ColumnType& type);
  const ColumnType& TypeOf(ColumnId column) const { return plan_.types.at(column); }
  // A query with one row of NULLs in these columns.
  std::string NullRow(const ColumnSet& columns) const;

  // The node's `own` are the columns of the table or the query, whose names are added to `names`.
  Node* Scan(const engine::TableName& table, std::vector<std::string>& names);
  Node* Constant(const std::string& query, std::vector<std::string>& names);

  // Gives each value a column, which is added to `ids` and may be one that `input` has already.
  Node* Compute(Node* input, const std::vector<Expression>& values, Columns& ids);
  // Applies the predicate as far down as it can go, which may change the nodes below.
  Node* Restrict(Node* input, Predicate predicate);
  // Applies it on top, for an input that other nodes share.
  Node* Filter(Node* input, Predicate predicate);

  Node* InnerJoin(Node* left, Node* right);
  // A mark join's `own` says whether the row has a match.
  Node* SideJoin(Node::Side side, Node* left, Node* right, std::vector<Predicate> predicates);
  // `branches` are the columns of each input. They are cast to common types.
  Node* Union(std::vector<Node*> inputs, const std::vector<std::vector<Expression>>& branches);

  // The keys keep their ids unless `renames_keys`.
  Node* Aggregate(Node* input, const Columns& keys, std::vector<Call> calls,
                  bool renames_keys = false);
  // `argument` is empty for a call that cannot be merged.
  Call MakeCall(const std::string& function, Expression whole, const std::string& argument);
  Node* Window(Node* input, const Columns& partition, std::vector<Computed> values,
               bool is_repeatable);
  Node* Top(Node* input, std::string order, ColumnSet order_columns, int64_t limit, int64_t offset);

 private:
  Node* Add(Node::Kind kind, std::vector<Node*> inputs);
  std::vector<ColumnType> Describe(const std::string& query,
                                   std::vector<std::string>* names = nullptr);
  // Turns an equality between the two into a key. Both may gain a column for it.
  bool TakeAsKey(const Predicate& predicate, Node*& left, Node*& right, std::vector<KeyPair>& keys);
  void AddPresence(Node& join);
  static void RequireOffered(const Node& input, const Expression& value);

  engine::Session& session_;
  Plan& plan_;
  int scan_count_ = 0;
  ColumnId last_id_ = 0;
};

}  // namespace silt::views
