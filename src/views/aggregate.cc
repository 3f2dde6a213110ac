// Aggregates, each of which keeps a row for every group. Counts and exact sums take in changes by
// addition. A group is computed again from its rows only where that cannot be done.

#include "base/strings.h"
#include "engine/sql/quote.h"
#include "views/evaluator.h"

namespace silt::views {
namespace {

using Merge = Call::Merge;

constexpr const char* kIsStale = "__silt_is_stale";

// One column of a group's state.
struct Slot {
  enum class Rule : uint8_t { kAdd, kAddInexact, kLeast, kGreatest, kKeep };

  NodeStates::Field field;
  Rule rule;
  std::string aggregate;  // Its value, over rows of the input.
};

// The SQL of one aggregate node.
class GroupSql {
 public:
  GroupSql(const Plan& plan, const Node& node) : plan_(plan), node_(node) {
    const ColumnType count{"BIGINT", {schema::TypeId::kLong}};
    slots_.push_back({{kRowCount, count}, Slot::Rule::kAdd, "count(*)"});
    for (const Call& call : node.calls) {
      const std::string name = NameOf(call.id);
      if (call.merge == Merge::kCount) {
        slots_.push_back({{name, count}, Slot::Rule::kAdd, "count(" + call.argument + ")"});
      } else if (call.merge == Merge::kSum || call.merge == Merge::kAverage) {
        const bool is_exact = !call.argument_type.IsFloating();
        const schema::DataType type = is_exact
                                          ? schema::DataType::Decimal(38, call.argument_type.scale)
                                          : schema::DataType{schema::TypeId::kDouble};
        slots_.push_back({{name, {engine::SqlType(type), type}},
                          is_exact ? Slot::Rule::kAdd : Slot::Rule::kAddInexact,
                          engine::Cast("coalesce(sum(" + call.argument + "), 0)", type)});
        slots_.push_back(
            {{name + "_count", count}, Slot::Rule::kAdd, "count(" + call.argument + ")"});
      } else {
        const auto extreme = call.merge == Merge::kMin ? Slot::Rule::kLeast : Slot::Rule::kGreatest;
        slots_.push_back({{name, plan.types.at(call.id)},
                          call.merge == Merge::kNever ? Slot::Rule::kKeep : extreme,
                          call.whole.sql});
      }
    }
    for (const KeyPair& key : node.keys) {
      keys_.push_back(key.right);
      layout_.push_back({NameOf(key.right), plan.types.at(key.right)});
    }
    std::ranges::transform(slots_, std::back_inserter(layout_), &Slot::field);
  }

  const Columns& keys() const { return keys_; }
  const NodeStates::Layout& layout() const { return layout_; }
  // A global aggregate has its row even over no rows.
  std::string IsLive() const { return keys_.empty() ? "true" : fmt::format("{} > 0", kRowCount); }
  bool Has(Slot::Rule rule) const { return std::ranges::count(slots_, rule, &Slot::rule) > 0; }

  std::string Fields() const {
    std::vector<std::string> names;
    std::ranges::transform(layout_, std::back_inserter(names), &NodeStates::Field::name);
    return Join(names, ", ");
  }

  // The state of the groups in these rows of the input. Changes are grouped by their weight too.
  std::string State(const std::string& rows, bool is_weighted) const {
    std::vector<std::string> outputs;
    std::vector<std::string> groups;
    for (const KeyPair& key : node_.keys) {
      outputs.push_back(NameOf(key.left) + " AS " + NameOf(key.right));
      groups.push_back(NameOf(key.left));
    }
    for (const Slot& slot : slots_) {
      if (!is_weighted || slot.rule != Slot::Rule::kKeep) {
        outputs.push_back(slot.aggregate + " AS " + slot.field.name);
      }
    }
    if (is_weighted) {
      outputs.push_back(groups.emplace_back(kWeight));
    }
    return fmt::format("SELECT {} FROM ({}){}", Join(outputs, ", "), rows,
                       groups.empty() ? "" : " GROUP BY " + Join(groups, ", "));
  }

  // For each changed group, what is added to its state, and in NAME_gone what cannot be taken off.
  std::string Steps(const std::string& changes) const {
    std::vector<std::string> outputs;
    std::ranges::transform(keys_, std::back_inserter(outputs), NameOf);
    for (const Slot& slot : slots_) {
      const std::string& name = slot.field.name;
      if (slot.rule == Slot::Rule::kAdd || slot.rule == Slot::Rule::kAddInexact) {
        outputs.push_back(fmt::format("CAST(sum(p.{0} * {1}) AS {2}) AS {0}", name, kWeight,
                                      slot.field.type.sql));
      }
      if (slot.rule == Slot::Rule::kAddInexact) {
        outputs.push_back(
            fmt::format("bool_or({1} < 0 AND p.{0}_count > 0) AS {0}_gone", name, kWeight));
      } else if (slot.rule == Slot::Rule::kLeast || slot.rule == Slot::Rule::kGreatest) {
        outputs.push_back(fmt::format(
            "{0}(p.{1}) FILTER ({2} > 0) AS {1}, {0}(p.{1}) FILTER ({2} < 0) AS {1}_gone",
            slot.rule == Slot::Rule::kLeast ? "min" : "max", name, kWeight));
      }
    }
    return fmt::format("SELECT {} FROM ({}) p {}", Join(outputs, ", "), State(changes, true),
                       keys_.empty() ? "HAVING count(*) > 0" : "GROUP BY " + ListOf(keys_));
  }

  // The new state of those groups, and whether it must be computed again.
  std::string Merged(const Held& steps, const Held& before) const {
    std::vector<std::string> outputs;
    std::string same_key = "true";
    for (const ColumnId key : keys_) {
      outputs.push_back("step." + NameOf(key));
      same_key += fmt::format(" AND step.{0} IS NOT DISTINCT FROM kept.{0}", NameOf(key));
    }
    std::string is_stale = Has(Slot::Rule::kKeep) ? "true" : "false";
    for (const Slot& slot : slots_) {
      const std::string& name = slot.field.name;
      std::string value = fmt::format("coalesce(kept.{0}, 0) + step.{0}", name);
      if (slot.rule == Slot::Rule::kKeep) {
        value = "kept." + name;
      } else if (slot.rule == Slot::Rule::kAddInexact) {
        is_stale += fmt::format(" OR step.{}_gone", name);
      } else if (slot.rule != Slot::Rule::kAdd) {
        const bool is_least = slot.rule == Slot::Rule::kLeast;
        value = fmt::format("{0}(kept.{1}, step.{1})", is_least ? "least" : "greatest", name);
        is_stale += fmt::format(" OR step.{}_gone {} {}", name, is_least ? "<=" : ">=", value);
      }
      outputs.push_back(fmt::format("CAST({} AS {}) AS {}", value, slot.field.type.sql, name));
    }
    return fmt::format(
        "SELECT * REPLACE ({0} AND {1} AS {0}) FROM (SELECT {2}, ({3}) IS TRUE AS {0} FROM {4} "
        "step LEFT JOIN {5} kept ON {6})",
        kIsStale, IsLive(), Join(outputs, ", "), is_stale, steps.sql, before.sql, same_key);
  }

  // The node's rows, from its state.
  std::string Finished(const std::string& state) const {
    std::vector<std::string> outputs;
    std::ranges::transform(keys_, std::back_inserter(outputs), NameOf);
    for (const Call& call : node_.calls) {
      const schema::DataType& type = call.argument_type;
      std::string value = "s." + NameOf(call.id);
      if (call.merge == Merge::kAverage && !type.IsFloating()) {
        const bool is_narrow = type.id <= schema::TypeId::kShort ||
                               (type.id == schema::TypeId::kDecimal && type.precision <= 4);
        value = fmt::format("{0}({1}, nullif({1}_count, 0), {2})", engine::kAverageFunction, value,
                            is_narrow);
      } else if (call.merge == Merge::kAverage) {
        value = fmt::format("{0} / nullif({0}_count, 0)", value);
      } else if (call.merge == Merge::kSum) {
        value = fmt::format("CASE WHEN {0}_count > 0 THEN {0} END", value);
      }
      outputs.push_back(
          fmt::format("CAST({} AS {}) AS {}", value, plan_.types.at(call.id).sql, NameOf(call.id)));
    }
    return fmt::format("SELECT {} FROM ({}) s WHERE {}", Join(outputs, ", "), state, IsLive());
  }

 private:
  const Plan& plan_;
  const Node& node_;
  std::vector<Slot> slots_;
  Columns keys_;
  NodeStates::Layout layout_;
};

}  // namespace

std::string Evaluator::AggregateRows(const Node& node, When when, const Keys& keys) {
  const GroupSql sql(plan_, node);
  const Keys of_groups = keys.On(sql.keys());
  return scratch_.Completing(
      sql.Finished(states_.Read(node, when, sql.layout(), sql.keys(), of_groups)), keys, of_groups);
}

void Evaluator::BuildAggregate(const Node& node) {
  const GroupSql sql(plan_, node);
  states_.Replace(node, sql.layout(), sql.keys(),
                  sql.State(Rows(*node.inputs[0], When::kNew), false));
}

std::optional<Changes> Evaluator::AggregateChanges(const Node& node) {
  const GroupSql sql(plan_, node);
  const Node& input = *node.inputs[0];
  const bool may_go_stale = std::ranges::any_of(node.calls, [](const Call& call) {
    return call.merge != Merge::kCount &&
           ((call.merge != Merge::kSum && call.merge != Merge::kAverage) ||
            call.argument_type.IsFloating());
  });
  // Rows that cancel would have groups computed again for nothing.
  if (may_go_stale) {
    Settled(input);
  }
  const Held steps = ChangesOf(input) ? scratch_.Hold(sql.Steps(ChangesOf(input)->sql)) : Held();
  if (steps.count == 0) {
    return std::nullopt;
  }
  Keys keys{steps};
  for (const ColumnId key : sql.keys()) {
    keys.parts.push_back({key, key, true});
  }
  const Held before = scratch_.Hold(
      fmt::format("FROM ({}) WHERE {}",
                  states_.Read(node, When::kOld, sql.layout(), sql.keys(), keys), sql.IsLive()));
  Held after =
      scratch_.Hold(fmt::format("FROM ({}) WHERE CASE WHEN {} < 0 THEN error('rows that it removes "
                                "were never counted') ELSE true END",
                                sql.Merged(steps, before), kRowCount));
  const Held stale =
      may_go_stale ? scratch_.Hold(fmt::format("FROM {} WHERE {}", after.sql, kIsStale)) : Held();
  if (stale.count > 0) {
    after = scratch_.Hold(fmt::format(
        "SELECT {0} FROM {1} WHERE NOT {2} UNION ALL SELECT {0} FROM ({3})", sql.Fields(),
        after.sql, kIsStale, sql.State(Rows(input, When::kNew, KeysOfGroups(node, stale)), false)));
  }
  if (node.keys.empty()) {
    states_.Replace(node, sql.layout(), {}, "FROM " + after.sql);
  } else {
    states_.Put(node, sql.layout(), sql.keys(), "FROM " + after.sql, sql.IsLive());
  }
  return Difference(node, sql.Finished("FROM " + after.sql), sql.Finished("FROM " + before.sql));
}

}  // namespace silt::views
