#include "views/plan.h"

#include <algorithm>
#include <ranges>

#include "base/hash.h"
#include "base/strings.h"
#include "engine/sql/quote.h"

namespace silt::views {
namespace {

using Kind = Node::Kind;

// Rises whenever a release would derive other state from the same query.
constexpr int kRulesVersion = 1;

void Visit(Node* node, std::vector<Node*>& order) {
  if (node == nullptr || std::ranges::count(order, node) > 0) {
    return;
  }
  for (Node* input : node->inputs) {
    Visit(input, order);
  }
  Visit(node->presence, order);
  order.push_back(node);
}

// Drops what the node computes in vain, and gives what it needs of its inputs.
ColumnSet Prune(Node& node, ColumnSet wanted) {
  std::erase_if(node.computed, [&](const Computed& each) {
    return !wanted.contains(each.id) && !each.value.multiplies_rows;
  });
  std::erase_if(node.calls, [&](const Call& call) { return !wanted.contains(call.id); });
  ColumnSet needed =
      node.kind == Kind::kAggregate || node.kind == Kind::kUnion ? ColumnSet() : wanted;
  const auto need = [&](const ColumnSet& columns) {
    needed.insert(columns.begin(), columns.end());
  };
  need(node.order_columns);
  for (const Computed& each : node.computed) {
    need(each.value.columns);
  }
  for (const Predicate& predicate : node.predicates) {
    need(predicate.columns);
  }
  for (const Call& call : node.calls) {
    need(call.whole.columns);
  }
  for (const KeyPair& key : node.keys) {
    need({key.left, key.right});
  }
  for (const Columns& branch : node.branches) {
    for (size_t i = 0; i < branch.size(); ++i) {
      need(wanted.contains(node.own[i]) ? ColumnSet{branch[i]} : ColumnSet());
    }
  }
  for (const ColumnId column : node.Available()) {
    if (wanted.contains(column)) {
      node.outputs.push_back(column);
    }
  }
  return needed;
}

const Node* FindKeyedWindow(const Plan& plan) {
  const Node* node = plan.root;
  while (node->kind == Kind::kProject ||
         (node->kind == Kind::kFilter && !node->predicates[0].reads_clock)) {
    node = node->inputs[0];
  }
  const auto is_stored_as_it_is = [&](const KeyPair& key) {
    const ColumnType& type = plan.types.at(key.left);
    return std::ranges::count(plan.outputs, key.left) > 0 &&
           (type.stored.id != schema::TypeId::kString || type.sql == "VARCHAR") &&
           !type.stored.IsNested() && type.sql != "TIMESTAMP_NS";
  };
  return node->kind == Kind::kWindow && !node->keys.empty() &&
                 std::ranges::all_of(node->keys, is_stored_as_it_is)
             ? node
             : nullptr;
}

Json Summary(const Plan& plan, const Node& node) {
  Json parts = {static_cast<int>(node.kind),
                node.id,
                static_cast<int>(node.side),
                node.sql,
                node.limit,
                node.offset,
                node.outputs};
  for (const Node* input : node.inputs) {
    parts.push_back(input->id);
  }
  for (const ColumnId column : node.outputs) {
    parts.push_back(
        {plan.types.at(column).sql, node.fields.contains(column) ? node.fields.at(column) : ""});
  }
  for (const Computed& each : node.computed) {
    parts.push_back({each.id, each.value.sql});
  }
  for (const Predicate& predicate : node.predicates) {
    parts.push_back(predicate.sql);
  }
  for (const KeyPair& key : node.keys) {
    parts.push_back({key.left, key.right, key.matches_nulls});
  }
  for (const Call& call : node.calls) {
    parts.push_back({call.id, call.whole.sql});
  }
  parts.push_back(node.branches);
  parts.push_back(Lower(engine::DisplayName(node.table)));
  return parts;
}

}  // namespace

std::string NameOf(ColumnId column) {
  return fmt::format("__silt_{}", column);
}

std::string ListOf(const Columns& columns) {
  std::vector<std::string> names;
  std::ranges::transform(columns, std::back_inserter(names), NameOf);
  return names.empty() ? "true AS __silt_none" : Join(names, ", ");
}

Expression Expression::Of(ColumnId column) {
  return {.sql = NameOf(column), .columns = {column}, .column = column};
}

Columns Node::Available() const {
  Columns columns;
  if (kind == Kind::kAggregate) {
    std::ranges::transform(keys, std::back_inserter(columns), &KeyPair::right);
    std::ranges::transform(calls, std::back_inserter(columns), &Call::id);
    return columns;
  }
  for (size_t i = 0; i < inputs.size() && kind != Kind::kUnion; ++i) {
    if (i == 0 || kind == Kind::kJoin || side == Side::kLeft) {
      std::ranges::copy(inputs[i]->Available(), std::back_inserter(columns));
    }
  }
  std::ranges::copy(own, std::back_inserter(columns));
  std::ranges::transform(computed, std::back_inserter(columns), &Computed::id);
  return columns;
}

bool Node::Offers(const ColumnSet& columns) const {
  const Columns available = Available();
  return std::ranges::all_of(
      columns, [&](ColumnId column) { return std::ranges::count(available, column) > 0; });
}

void Plan::Finish() {
  Visit(root, order);
  std::map<const Node*, ColumnSet> wanted = {{root, {outputs.begin(), outputs.end()}}};
  for (Node* node : std::views::reverse(order)) {
    ColumnSet& own_wanted = wanted[node];
    // State is found by its keys, and a top is kept in order.
    for (const KeyPair& key : node->keys) {
      if (node->kind == Kind::kAggregate || node->kind == Kind::kWindow) {
        own_wanted.insert(key.right);
      }
    }
    own_wanted.insert(node->order_columns.begin(), node->order_columns.end());
    // A row must have some column to be there.
    const Columns available = node->Available();
    if (std::ranges::none_of(available,
                             [&](ColumnId column) { return own_wanted.contains(column); })) {
      own_wanted.insert(std::ranges::min(available, {}, [&](ColumnId column) {
        return types.at(column).stored.id >= schema::TypeId::kString;
      }));
    }
    const ColumnSet needed = Prune(*node, own_wanted);
    for (const Node* input : node->inputs) {
      wanted[input].insert(needed.begin(), needed.end());
    }
  }
  keyed_window = FindKeyedWindow(*this);
}

bool Plan::HasState(const Node& node) const {
  if (node.kind == Kind::kWindow) {
    return &node != keyed_window && !node.computed.empty() &&
           (node.keys.empty() || !node.is_repeatable);
  }
  return node.kind == Kind::kAggregate || node.kind == Kind::kTop;
}

bool Plan::NeedsOwnBuild() const {
  return std::ranges::any_of(order, [&](const Node* node) {
    return HasState(*node) || (node->kind == Kind::kWindow && node != keyed_window);
  });
}

bool Plan::ReadsClock() const {
  return std::ranges::any_of(order, [](const Node* node) {
    return std::ranges::any_of(node->predicates, &Predicate::reads_clock);
  });
}

std::string Plan::Fingerprint() const {
  Json parts = {kRulesVersion, outputs};
  for (const Node* node : order) {
    parts.push_back(Summary(*this, *node));
  }
  return HashBytes(ToText(parts)).Hex();
}

}  // namespace silt::views
