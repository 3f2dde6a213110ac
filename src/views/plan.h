#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "engine/session.h"

// A view's query as a graph of relational operators. Every column has a number that is unique in
// the plan, and SQL names it by that number alone, so that expressions can be moved without
// renaming.
namespace silt::views {

// The query has something from which no changes can be derived. The message names it.
class Underivable : public Error {
 public:
  using Error::Error;
};

using ColumnId = int;
using Columns = std::vector<ColumnId>;
using ColumnSet = std::set<ColumnId>;

std::string NameOf(ColumnId column);
// For a SELECT list, which must not be empty.
std::string ListOf(const Columns& columns);

// What stands in expressions for the time of the refresh, and in ORDER BY for all other columns.
inline constexpr std::string_view kClockMarker = "__silt_now";
inline constexpr std::string_view kTieMarker = "__silt_ties";

struct Expression {
  std::string sql;
  ColumnSet columns;
  std::optional<ColumnId> column;  // If it is only that.
  bool reads_clock = false;
  bool multiplies_rows = false;  // As unnest does.
  // If it rounds its one column down to a unit of time, an interval at least as long as that.
  std::string rounding;

  static Expression Of(ColumnId column);
};

struct Predicate : Expression {
  // The two sides, if it is an equality.
  std::vector<Expression> sides;
  bool matches_nulls = false;
  // If it compares a column with a value that depends on no row, that value.
  std::optional<Expression> bound;
};

struct Computed {
  ColumnId id = 0;
  Expression value;
};

// Two columns that a join compares, or a group's column below and above its aggregate.
struct KeyPair {
  ColumnId left = 0;
  ColumnId right = 0;
  bool matches_nulls = false;
};

// A call of an aggregate function.
struct Call {
  // How its value follows from partial ones. With kNever, a changed group is computed again.
  enum class Merge : uint8_t { kNever, kCount, kSum, kAverage, kMin, kMax };

  ColumnId id = 0;
  Expression whole;
  Merge merge = Merge::kNever;
  std::string argument;  // NULL for the rows that do not count.
  schema::DataType argument_type;
};

struct Node {
  enum class Kind : uint8_t {
    kScan,
    kConstant,
    kFilter,
    kProject,  // Adds `computed` to its input's columns.
    kJoin,     // An inner join of any number of inputs.
    kSideJoin,
    kUnion,
    kAggregate,
    kWindow,  // Adds `computed`, which share the partition columns in `keys`.
    kTop,
  };
  // What a side join does with each row of its first input.
  enum class Side : uint8_t { kLeft, kSemi, kAnti, kMark };

  Kind kind = Kind::kConstant;
  int id = 0;
  std::vector<Node*> inputs;
  Columns own;      // The columns that a scan, a constant, a union or a mark join brings.
  Columns outputs;  // Those that are used above it. Plan::Finish fills them in.

  engine::TableName table;
  std::map<ColumnId, std::string> fields;
  std::string sql;  // A constant's query, or the ORDER BY of a top.
  ColumnSet order_columns;
  std::vector<Computed> computed;
  std::vector<Predicate> predicates;
  std::vector<KeyPair> keys;
  std::vector<Call> calls;
  std::vector<Columns> branches;  // For each input of a union, its columns in the order of `own`.

  Side side = Side::kLeft;
  // A node whose rows are the keys of the second input, each once, with its columns for them. It
  // may be that input itself.
  Node* presence = nullptr;
  Columns presence_keys;

  // Whether a window gives the same values whenever it is given the same rows.
  bool is_repeatable = true;
  int64_t limit = 0;
  int64_t offset = 0;

  // Whether it belongs to a further use of a CTE, which DuckDB would compute only once.
  bool is_repeat = false;

  // All columns that it could give.
  Columns Available() const;
  bool Offers(const ColumnSet& columns) const;
};

struct ColumnType {
  std::string sql;
  schema::DataType stored;
};

struct Plan {
  std::vector<std::unique_ptr<Node>> nodes;
  std::map<ColumnId, ColumnType> types;
  Node* root = nullptr;
  Columns outputs;  // The view's columns.

  // Finish fills in the rest.
  std::vector<Node*> order;  // The nodes in use, each after its inputs.
  // The window at the top, if the view can be refreshed by replacing its partitions.
  const Node* keyed_window = nullptr;

  void Finish();
  // Whether the node keeps rows from one refresh to the next.
  bool HasState(const Node& node) const;
  // Whether the view's rows must have come from this plan, as opposed to the query as written.
  bool NeedsOwnBuild() const;
  bool ReadsClock() const;
  // The same for plans whose stored rows and state mean the same.
  std::string Fingerprint() const;
};

}  // namespace silt::views
