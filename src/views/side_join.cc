// Left, semi, anti and mark joins, which are linear in their first input. A change in the second
// reaches only the rows of the first that have its keys.

#include "base/strings.h"
#include "views/evaluator.h"

namespace silt::views {
namespace {

using Side = Node::Side;

// `right_keys` stand in for the second input's key columns, if given.
std::string ConditionOf(const Node& join, const Columns* right_keys = nullptr) {
  std::string condition = "true";
  for (size_t i = 0; i < join.keys.size(); ++i) {
    const KeyPair& key = join.keys[i];
    condition += fmt::format(" AND {} {} {}", NameOf(key.left),
                             key.matches_nulls ? "IS NOT DISTINCT FROM" : "=",
                             NameOf(right_keys != nullptr ? (*right_keys)[i] : key.right));
  }
  for (const Predicate& predicate : join.predicates) {
    condition += " AND " + predicate.sql;
  }
  return condition;
}

// The join's outputs, with `other` for those that its first input does not give.
std::string OutputsWith(const Node& join, const std::function<std::string(ColumnId)>& other) {
  std::vector<std::string> outputs;
  for (const ColumnId column : join.outputs) {
    const bool is_left = std::ranges::count(join.inputs[0]->outputs, column) > 0;
    outputs.push_back(is_left ? NameOf(column) : other(column) + " AS " + NameOf(column));
  }
  return Join(outputs, ", ");
}

// `extra` is added to the SELECT list.
std::string JoinSql(const Node& join, const std::string& left, const std::string& right,
                    const std::string& extra) {
  if (join.side == Side::kMark) {
    const auto exists = [&](ColumnId /*mark*/) {
      return fmt::format("EXISTS (FROM ({}) WHERE {})", right, ConditionOf(join));
    };
    return fmt::format("SELECT {}{} FROM {}", OutputsWith(join, exists), extra, left);
  }
  const char* keyword = join.side == Side::kSemi ? "SEMI" : "ANTI";
  return fmt::format("SELECT {}{} FROM {} {} JOIN ({}) ON {}", ListOf(join.outputs), extra, left,
                     join.side == Side::kLeft ? "LEFT" : keyword, right, ConditionOf(join));
}

}  // namespace

// Held rows of the first input, with the second. `weight` is SQL, or empty for none.
std::string Evaluator::SideJoin(const Node& node, const Held& left, When when,
                                const std::string& weight) {
  Keys keys{left};
  for (const KeyPair& key : node.keys) {
    keys.parts.push_back({key.right, key.left, key.matches_nulls});
  }
  const std::string right = Rows(*node.inputs[1], when, keys);
  // DuckDB would take the second input for as large as its tables are.
  return JoinSql(node, left.sql, keys.parts.empty() ? right : "FROM " + scratch_.Hold(right).sql,
                 weight.empty() ? "" : fmt::format(", ({})::BIGINT AS {}", weight, kWeight));
}

std::string Evaluator::SideRows(const Node& node, When when, const Keys& keys) {
  const Keys below = keys.On(node.inputs[0]->outputs);
  const std::string left = Rows(*node.inputs[0], when, below);
  return scratch_.Completing(below.parts.empty()
                                 ? JoinSql(node, "(" + left + ")", Rows(*node.inputs[1], when), "")
                                 : SideJoin(node, scratch_.Hold(left), when, ""),
                             keys, below);
}

// For the old rows in `left`, from the keys that have come to the second input or left it.
void Evaluator::AddByPresence(const Node& node, const Held& left, std::vector<Changes>& terms) {
  const auto add = [&](const std::string& outputs, const char* sign, const std::string& changes,
                       const Columns* keys) {
    terms.push_back({fmt::format("SELECT {}, {}{} AS {} FROM {} JOIN ({}) ON {}", outputs, sign,
                                 kWeight, kWeight, left.sql, changes, ConditionOf(node, keys)),
                     true, true});
  };
  if (node.side == Side::kLeft) {
    add(ListOf(node.outputs), "", "FROM " + Settled(*node.inputs[1])->sql, nullptr);
  }
  const std::optional<Held>& presence = Settled(*node.presence);
  if (!presence) {
    return;
  }
  const ColumnSet keys(node.presence_keys.begin(), node.presence_keys.end());
  const std::string list = ListOf({keys.begin(), keys.end()});
  const std::string flips =
      fmt::format("FROM (SELECT {0}, sum({1})::BIGINT AS {1} FROM {2} {3}) WHERE {1} <> 0", list,
                  kWeight, presence->sql, keys.empty() ? "" : "GROUP BY " + list);
  const auto with = [&](const std::string& value) {
    return OutputsWith(node, [&](ColumnId column) {
      return fmt::format("CAST({} AS {})", value, plan_.types.at(column).sql);
    });
  };
  if (node.side == Side::kSemi || node.side == Side::kMark) {
    add(with("true"), "", flips, &node.presence_keys);
  }
  if (node.side != Side::kSemi) {
    add(with(node.side == Side::kMark ? "false" : "NULL"), "-", flips, &node.presence_keys);
  }
}

std::optional<Changes> Evaluator::SideChanges(const Node& node) {
  const Node& first = *node.inputs[0];
  std::vector<Changes> terms;
  if (const std::optional<Held>& left = Settled(first)) {
    const bool has_removals = ChangesOf(first)->has_removals;
    terms.push_back({SideJoin(node, *left, When::kNew, kWeight), has_removals, has_removals});
  }
  if (const std::optional<Held>& right = Settled(*node.inputs[1])) {
    Keys keys{*right};
    for (const KeyPair& key : node.keys) {
      keys.parts.push_back({key.left, key.right, key.matches_nulls});
    }
    const Held reached = scratch_.Hold(Rows(first, When::kOld, keys));
    if (reached.count > 0 && node.presence != nullptr) {
      AddByPresence(node, reached, terms);
    } else if (reached.count > 0) {
      terms.push_back({SideJoin(node, reached, When::kNew, "1")});
      terms.push_back({SideJoin(node, reached, When::kOld, "-1"), true});
    }
  }
  return Sum(terms);
}

}  // namespace silt::views
