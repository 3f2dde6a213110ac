#include "views/builder.h"

#include <algorithm>

#include "base/strings.h"
#include "engine/sql/quote.h"

namespace silt::views {
namespace {

// A scan's columns are numbered by their position, so that a column added to a table changes no id.
constexpr int kIdsPerScan = 100'000;

void RequireHoldable(const ColumnType& type) {
  bool has_unnamed_field = false;
  schema::ForEachField({{"column", type.stored}}, [&](const schema::Field& field) {
    has_unnamed_field |= field.name.empty();
  });
  for (const char* name : {"TIMESTAMP_NS", "UNION(", "VARIANT"}) {
    if (has_unnamed_field || type.sql.find(name) != std::string::npos) {
      throw Underivable("a value of the type {}", type.sql);
    }
  }
}

}  // namespace

Node* Builder::Add(Node::Kind kind, std::vector<Node*> inputs) {
  constexpr size_t kMostNodes = 2000;
  if (plan_.nodes.size() == kMostNodes) {
    throw Underivable("more than {} operators", kMostNodes);
  }
  const int id = static_cast<int>(plan_.nodes.size());
  return plan_.nodes.emplace_back(std::make_unique<Node>(kind, id, std::move(inputs))).get();
}

std::vector<ColumnType> Builder::Describe(const std::string& query,
                                          std::vector<std::string>* names) {
  std::vector<std::string> own_types;
  const schema::Schema schema = session_.Describe(query, &own_types);
  std::vector<ColumnType> types;
  for (size_t i = 0; i < schema.size(); ++i) {
    RequireHoldable(types.emplace_back(own_types[i], schema[i].type));
    if (names != nullptr) {
      names->push_back(schema[i].name);
    }
  }
  return types;
}

std::string Builder::NullRow(const ColumnSet& columns) const {
  std::string query = fmt::format("SELECT now() AS {}, 0 AS {}", kClockMarker, kTieMarker);
  for (const ColumnId column : columns) {
    query += fmt::format(", CAST(NULL AS {}) AS {}", TypeOf(column).sql, NameOf(column));
  }
  return query;
}

ColumnId Builder::Declare(const ColumnType& type) {
  plan_.types[++last_id_] = type;
  return last_id_;
}

ColumnId Builder::Declare(const Expression& value) {
  if (value.reads_clock) {
    throw Underivable("the clock in a SELECT list, a key or an aggregate");
  }
  const auto types =
      Describe(fmt::format("SELECT {} FROM ({})", value.sql, NullRow(value.columns)));
  if (types.size() != 1) {
    throw Underivable("an unnest that gives several columns");
  }
  return Declare(types[0]);
}

void Builder::RequireOffered(const Node& input, const Expression& value) {
  if (!input.Offers(value.columns)) {
    throw Underivable(
        "a lateral or correlated subquery that uses its outer query outside its WHERE");
  }
}

Node* Builder::Scan(const engine::TableName& table, std::vector<std::string>& names) {
  Node* node = Add(Node::Kind::kScan, {});
  node->table = table;
  ColumnId id = ++scan_count_ * kIdsPerScan;
  for (const schema::Field& field : session_.warehouse().Require(table)->schema()) {
    node->own.push_back(++id);
    node->fields[id] = field.name;
    plan_.types[id] = {engine::SqlType(field.type), field.type};
    names.push_back(field.name);
  }
  return node;
}

Node* Builder::Constant(const std::string& query, std::vector<std::string>& names) {
  Node* node = Add(Node::Kind::kConstant, {});
  for (const ColumnType& type : Describe(query, &names)) {
    node->own.push_back(Declare(type));
  }
  node->sql = fmt::format("FROM ({}) AS constant({})", query, ListOf(node->own));
  return node;
}

Node* Builder::Compute(Node* input, const std::vector<Expression>& values, Columns& ids) {
  std::vector<Computed> computed;
  for (const Expression& value : values) {
    RequireOffered(*input, value);
    const auto same =
        std::ranges::find(computed, value.sql, [](const auto& c) { return c.value.sql; });
    if (value.column || same != computed.end()) {
      ids.push_back(value.column ? *value.column : same->id);
    } else {
      ids.push_back(computed.emplace_back(Declare(value), value).id);
    }
  }
  if (computed.empty()) {
    return input;
  }
  Node* node = Add(Node::Kind::kProject, {input});
  node->computed = std::move(computed);
  return node;
}

Node* Builder::Filter(Node* input, Predicate predicate) {
  RequireOffered(*input, predicate);
  Node* node = Add(Node::Kind::kFilter, {input});
  node->predicates.push_back(std::move(predicate));
  return node;
}

bool Builder::TakeAsKey(const Predicate& predicate, Node*& left, Node*& right,
                        std::vector<KeyPair>& keys) {
  for (size_t first = 0; first < predicate.sides.size() && !predicate.reads_clock; ++first) {
    const Expression& a = predicate.sides[first];
    const Expression& b = predicate.sides[1 - first];
    if (!a.columns.empty() && !b.columns.empty() && left->Offers(a.columns) &&
        right->Offers(b.columns)) {
      Columns ids;
      left = Compute(left, {a}, ids);
      right = Compute(right, {b}, ids);
      keys.push_back({ids[0], ids[1], predicate.matches_nulls});
      return true;
    }
  }
  return false;
}

Node* Builder::Restrict(Node* input, Predicate predicate) {
  using enum Node::Kind;
  const bool passes_down = input->kind == kFilter || input->kind == kProject ||
                           input->kind == kJoin || input->kind == kSideJoin;
  const size_t candidates = input->kind == kJoin ? input->inputs.size() : 1;
  for (size_t i = 0; passes_down && i < candidates; ++i) {
    if (input->inputs[i]->Offers(predicate.columns)) {
      input->inputs[i] = Restrict(input->inputs[i], std::move(predicate));
      return input;
    }
  }
  if (input->kind != kJoin || predicate.reads_clock) {
    return Filter(input, std::move(predicate));
  }
  RequireOffered(*input, predicate);
  for (size_t a = 0; a < input->inputs.size(); ++a) {
    for (size_t b = a + 1; b < input->inputs.size(); ++b) {
      if (TakeAsKey(predicate, input->inputs[a], input->inputs[b], input->keys)) {
        return input;
      }
    }
  }
  input->predicates.push_back(std::move(predicate));
  return input;
}

Node* Builder::InnerJoin(Node* left, Node* right) {
  Node* join = Add(Node::Kind::kJoin, {});
  for (Node* side : {left, right}) {
    if (side->kind != Node::Kind::kJoin) {
      join->inputs.push_back(side);
      continue;
    }
    std::ranges::copy(side->inputs, std::back_inserter(join->inputs));
    std::ranges::copy(side->keys, std::back_inserter(join->keys));
    std::ranges::copy(side->predicates, std::back_inserter(join->predicates));
  }
  return join;
}

Node* Builder::SideJoin(Node::Side side, Node* left, Node* right,
                        std::vector<Predicate> predicates) {
  Node* join = Add(Node::Kind::kSideJoin, {});
  join->side = side;
  std::erase_if(predicates, [&](const Predicate& predicate) {
    const bool is_of_right = right->Offers(predicate.columns);
    right = is_of_right ? Filter(right, predicate) : right;
    return is_of_right;
  });
  Node both{.kind = Node::Kind::kJoin, .inputs = {left, right}};
  for (Predicate& predicate : predicates) {
    RequireOffered(both, predicate);
    if (predicate.reads_clock) {
      throw Underivable("the clock, in the condition of an outer join or a correlated subquery");
    }
    if (!TakeAsKey(predicate, left, right, join->keys)) {
      join->predicates.push_back(std::move(predicate));
    }
  }
  join->inputs = {left, right};
  AddPresence(*join);
  if (side == Node::Side::kMark) {
    join->own = {Declare(ColumnType{"BOOLEAN", {schema::TypeId::kBoolean}})};
  }
  return join;
}

// With a count for each key of the second input, a change there says by itself which rows of the
// first gain or lose their last match.
void Builder::AddPresence(Node& join) {
  Columns keys;
  for (const KeyPair& key : join.keys) {
    const ColumnType& a = TypeOf(key.left);
    const ColumnType& b = TypeOf(key.right);
    // Else two keys may both equal one value.
    if (a.sql != b.sql && !(a.stored.IsInteger() && b.stored.IsInteger())) {
      return;
    }
    if (std::ranges::count(keys, key.right) == 0) {
      keys.push_back(key.right);
    }
  }
  if (!join.predicates.empty()) {
    return;
  }
  Node* right = join.inputs[1];
  const Node* below = right;
  while (below->kind == Node::Kind::kFilter ||
         (below->kind == Node::Kind::kProject &&
          std::ranges::none_of(below->computed,
                               [](const auto& c) { return c.value.multiplies_rows; }))) {
    below = below->inputs[0];
  }
  const bool is_unique = below->kind == Node::Kind::kAggregate &&
                         std::ranges::all_of(below->keys, [&](const KeyPair& key) {
                           return std::ranges::count(keys, key.right) > 0;
                         });
  join.presence = right;
  std::map<ColumnId, ColumnId> renamed;
  if (!is_unique) {
    const Call count = MakeCall("count", {.sql = "count(*)"}, "1");
    join.presence = Aggregate(right, keys, {count}, true);
    for (const KeyPair& key : join.presence->keys) {
      renamed[key.left] = key.right;
    }
    if (keys.empty()) {
      join.presence = Filter(join.presence, {{NameOf(count.id) + " > 0", {count.id}}});
    }
  }
  for (KeyPair& key : join.keys) {
    join.presence_keys.push_back(is_unique ? key.right : renamed.at(key.right));
    key.right = join.side == Node::Side::kLeft ? key.right : join.presence_keys.back();
  }
  join.inputs[1] = join.side == Node::Side::kLeft ? right : join.presence;
}

Node* Builder::Union(std::vector<Node*> inputs,
                     const std::vector<std::vector<Expression>>& branches) {
  std::vector<std::string> queries;
  for (const std::vector<Expression>& branch : branches) {
    std::vector<std::string> values;
    ColumnSet columns;
    for (const Expression& value : branch) {
      values.push_back(value.sql);
      columns.insert(value.columns.begin(), value.columns.end());
    }
    queries.push_back(fmt::format("SELECT {} FROM ({})", Join(values, ", "), NullRow(columns)));
  }
  const std::vector<ColumnType> types = Describe(Join(queries, " UNION ALL "));
  std::vector<Columns> columns(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    std::vector<Expression> values = branches[i];
    for (size_t k = 0; k < values.size(); ++k) {
      if (!values[k].column || TypeOf(*values[k].column).sql != types[k].sql) {
        values[k] = {fmt::format("CAST({} AS {})", values[k].sql, types[k].sql), values[k].columns};
      }
    }
    inputs[i] = Compute(inputs[i], values, columns[i]);
  }
  Node* node = Add(Node::Kind::kUnion, std::move(inputs));
  node->branches = std::move(columns);
  for (const ColumnType& type : types) {
    node->own.push_back(Declare(type));
  }
  return node;
}

Call Builder::MakeCall(const std::string& function, Expression whole, const std::string& argument) {
  Call call{.id = Declare(whole), .whole = std::move(whole), .argument = argument};
  if (argument.empty()) {
    return call;
  }
  const ColumnType type =
      Describe(fmt::format("SELECT {} FROM ({})", argument, NullRow(call.whole.columns)))[0];
  call.argument_type = type.stored;
  if (function == "count") {
    call.merge = Call::Merge::kCount;
  } else if (type.stored.IsNumber() && (function == "sum" || function == "avg")) {
    call.merge = function == "sum" ? Call::Merge::kSum : Call::Merge::kAverage;
  } else if (!type.stored.IsNested() && (function == "min" || function == "max")) {
    call.merge = function == "min" ? Call::Merge::kMin : Call::Merge::kMax;
  }
  return call;
}

Node* Builder::Aggregate(Node* input, const Columns& keys, std::vector<Call> calls,
                         bool renames_keys) {
  Node* node = Add(Node::Kind::kAggregate, {input});
  for (const ColumnId key : keys) {
    if (std::ranges::count(node->keys, key, &KeyPair::left) == 0) {
      node->keys.push_back({key, renames_keys ? Declare(TypeOf(key)) : key, true});
    }
  }
  for (const Call& call : calls) {
    RequireOffered(*input, call.whole);
  }
  if (keys.empty() && calls.empty()) {
    calls.push_back(MakeCall("count", {"count(*)"}, "1"));
  }
  node->calls = std::move(calls);
  return node;
}

Node* Builder::Window(Node* input, const Columns& partition, std::vector<Computed> values,
                      bool is_repeatable) {
  Node* node = Add(Node::Kind::kWindow, {input});
  for (const ColumnId key : ColumnSet(partition.begin(), partition.end())) {
    node->keys.push_back({key, key, true});
  }
  for (const Computed& each : values) {
    RequireOffered(*input, each.value);
  }
  node->computed = std::move(values);
  node->is_repeatable = is_repeatable;
  return node;
}

Node* Builder::Top(Node* input, std::string order, ColumnSet order_columns, int64_t limit,
                   int64_t offset) {
  Node* node = Add(Node::Kind::kTop, {input});
  node->sql = std::move(order);
  node->order_columns = std::move(order_columns);
  node->limit = limit;
  node->offset = offset;
  return node;
}

}  // namespace silt::views
