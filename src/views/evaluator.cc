// The dispatch by node, and the linear ones: scans, filters, projections and unions.

#include "views/evaluator.h"

#include "base/strings.h"
#include "engine/sql/quote.h"

namespace silt::views {

using enum Node::Kind;

Keys KeysOfGroups(const Node& node, const Held& rows) {
  Keys keys{rows};
  for (const KeyPair& key : node.keys) {
    keys.parts.push_back({key.left, key.right, true});
  }
  return keys;
}

Evaluator::Evaluator(table::Change& change, const Plan& plan, Inputs& inputs,
                     table::KindState& state, const Settings& settings)
    : plan_(plan),
      inputs_(inputs),
      settings_(settings),
      scratch_(change.session(), plan),
      states_(change, scratch_, state) {}

void Evaluator::BuildState() {
  for (const Node* node : plan_.order) {
    if (!plan_.HasState(*node)) {
      continue;
    }
    if (node->kind == kAggregate) {
      BuildAggregate(*node);
    } else if (node->kind == kWindow) {
      BuildWindow(*node);
    } else {
      BuildTop(*node);
    }
  }
}

void Evaluator::AdvanceState() {
  for (const Node* node : plan_.order) {
    if (plan_.HasState(*node)) {
      ChangesOf(*node);
    }
  }
}

bool Evaluator::IsTouched(const Node& node) {
  if (const auto known = is_touched_.find(&node); known != is_touched_.end()) {
    return known->second;
  }
  return is_touched_[&node] = (node.kind == kScan && !inputs_.Changes(node).empty()) ||
                              (node.kind == kFilter && node.predicates[0].reads_clock) ||
                              std::ranges::any_of(node.inputs, [this](const Node* input) {
                                return IsTouched(*input);
                              });
}

std::string Evaluator::AtTime(const Expression& value, When when) const {
  const int64_t micros = when == When::kOld ? settings_.old_micros : settings_.new_micros;
  return ReplaceAll(value.sql, kClockMarker,
                    "CAST(" + engine::QuoteTime(micros) + " AS TIMESTAMPTZ)");
}

std::string Evaluator::OutputsOf(const Node& node) {
  std::vector<std::string> outputs;
  for (const ColumnId column : node.outputs) {
    if (std::ranges::count(node.computed, column, &Computed::id) == 0) {
      outputs.push_back(NameOf(column));
    }
  }
  for (const Computed& each : node.computed) {
    outputs.push_back(ReplaceAll(each.value.sql, kTieMarker, ListOf(node.inputs[0]->outputs)) +
                      " AS " + NameOf(each.id));
  }
  return Join(outputs, ", ");
}

std::string Evaluator::BranchOutputs(const Node& node, size_t index) {
  std::vector<std::string> outputs;
  for (const ColumnId column : node.outputs) {
    const ptrdiff_t position = std::ranges::find(node.own, column) - node.own.begin();
    outputs.push_back(NameOf(node.branches[index][position]) + " AS " + NameOf(column));
  }
  return Join(outputs, ", ");
}

std::string Evaluator::ScanRows(const Node& node, engine::ScanSpec spec, const Keys& keys) {
  std::vector<std::string> outputs;
  std::vector<std::string> columns;
  for (const ColumnId column : node.outputs) {
    outputs.push_back(engine::QuoteName(columns.emplace_back(node.fields.at(column))) + " AS " +
                      NameOf(column));
  }
  return scratch_.Matching(fmt::format("SELECT {} FROM {}", Join(outputs, ", "),
                                       scratch_.Scan(std::move(spec), node.fields, keys, columns)),
                           keys);
}

std::string Evaluator::ProjectRows(const Node& node, When when, const Keys& keys) {
  const Keys below = keys.On(node.inputs[0]->outputs);
  std::string bounds = "true";
  for (const Keys::Part& part : keys.parts) {
    const auto computed = std::ranges::find(node.computed, part.column, &Computed::id);
    if (computed != node.computed.end() && !computed->value.rounding.empty()) {
      bounds += " AND " + scratch_.Bounds(computed->value, keys, part);
    }
  }
  return scratch_.Completing(fmt::format("SELECT {} FROM ({}) WHERE {}", OutputsOf(node),
                                         Rows(*node.inputs[0], when, below), bounds),
                             keys, below);
}

std::string Evaluator::UnionRows(const Node& node, When when, const Keys& keys) {
  std::vector<std::string> queries;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const Keys below = keys.Through([&](ColumnId column) {
      return node.branches[i][std::ranges::find(node.own, column) - node.own.begin()];
    });
    queries.push_back(fmt::format("SELECT {} FROM ({})", BranchOutputs(node, i),
                                  Rows(*node.inputs[i], when, below)));
  }
  return Join(queries, " UNION ALL ");
}

std::string Evaluator::Rows(const Node& node, When when, const Keys& keys) {
  when = IsTouched(node) ? when : When::kNew;
  std::string rows;
  switch (node.kind) {
    case kScan:
      return ScanRows(node, inputs_.Rows(node, when), keys);
    case kConstant:
      rows = scratch_.Matching(node.sql, keys);
      break;
    case kFilter:
      rows = fmt::format("FROM ({}) WHERE {}", Rows(*node.inputs[0], when, keys),
                         AtTime(node.predicates[0], when));
      break;
    case kProject:
      rows = ProjectRows(node, when, keys);
      break;
    case kJoin:
      rows = JoinRows(node, when, keys);
      break;
    case kSideJoin:
      rows = SideRows(node, when, keys);
      break;
    case kUnion:
      return UnionRows(node, when, keys);
    case kAggregate:
      rows = AggregateRows(node, when, keys);
      break;
    case kWindow:
      rows = WindowRows(node, when, keys);
      break;
    case kTop:
      rows = scratch_.Matching(TopRows(node, when), keys);
  }
  return fmt::format("SELECT {} FROM ({})", ListOf(node.outputs), rows);
}

Changes Evaluator::Difference(const Node& node, const std::string& new_rows,
                              const std::string& old_rows) {
  return {fmt::format("SELECT {0}, 1::BIGINT AS {1} FROM ({2}) UNION ALL SELECT {0}, -1 FROM ({3})",
                      ListOf(node.outputs), kWeight, new_rows, old_rows),
          true, true};
}

std::optional<Changes> Evaluator::Sum(const std::vector<Changes>& terms) {
  if (terms.empty()) {
    return std::nullopt;
  }
  Changes sum = terms[0];
  for (const Changes& term : terms | std::views::drop(1)) {
    sum.sql += " UNION ALL " + term.sql;
    sum.has_removals |= term.has_removals;
    sum.may_cancel |= sum.has_removals;
  }
  return sum;
}

std::optional<Changes> Evaluator::ScanChanges(const Node& node) {
  const table::SignedFiles& files = inputs_.Changes(node);
  std::vector<Changes> terms;
  for (const auto& [spec, weight] : {std::pair(&files.added, 1), {&files.removed, -1}}) {
    if (!spec->files.empty()) {
      terms.push_back({fmt::format("SELECT *, ({})::BIGINT AS {} FROM ({})", weight, kWeight,
                                   ScanRows(node, *spec, {})),
                       weight < 0});
    }
  }
  return Sum(terms);
}

// Rows that stay also come and go as the clock moves.
std::optional<Changes> Evaluator::FilterChanges(const Node& node) {
  const Predicate& predicate = node.predicates[0];
  const std::string outputs = ListOf(node.outputs);
  std::vector<Changes> terms;
  if (const auto& below = ChangesOf(*node.inputs[0])) {
    terms.push_back(*below);
    terms[0].sql = fmt::format("SELECT {}, {} FROM ({}) WHERE {}", outputs, kWeight, below->sql,
                               AtTime(predicate, When::kNew));
  }
  if (!predicate.reads_clock || settings_.old_micros == settings_.new_micros) {
    return Sum(terms);
  }
  for (const auto& [holds, fails, weight] :
       {std::tuple(When::kNew, When::kOld, 1), {When::kOld, When::kNew, -1}}) {
    // NOT reaches the scan. It is enough where the column's being NULL is the only way to NULL.
    const bool is_plain =
        predicate.bound && scratch_.session().QueryInteger(fmt::format(
                               "SELECT count({})", AtTime(*predicate.bound, fails))) > 0;
    terms.push_back(
        {fmt::format("SELECT {}, ({})::BIGINT AS {} FROM ({}) WHERE {} AND {}", outputs, weight,
                     kWeight, Rows(*node.inputs[0], When::kOld), AtTime(predicate, holds),
                     is_plain ? "NOT " + AtTime(predicate, fails)
                              : "(" + AtTime(predicate, fails) + ") IS NOT TRUE"),
         weight < 0});
  }
  return Sum(terms);
}

std::optional<Changes> Evaluator::UnionChanges(const Node& node) {
  std::vector<Changes> terms;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (const auto& below = ChangesOf(*node.inputs[i])) {
      terms.emplace_back(*below).sql =
          fmt::format("SELECT {}, {} FROM ({})", BranchOutputs(node, i), kWeight, below->sql);
    }
  }
  return Sum(terms);
}

std::optional<Changes> Evaluator::Derive(const Node& node) {
  if (node.kind == kProject || (node.kind == kWindow && node.computed.empty())) {
    std::optional<Changes> changes = ChangesOf(*node.inputs[0]);
    if (changes) {
      changes->sql = fmt::format("SELECT {0}, {1} FROM (SELECT {2}, {1} FROM ({3}))",
                                 ListOf(node.outputs), kWeight, OutputsOf(node), changes->sql);
    }
    return changes;
  }
  switch (node.kind) {
    case kScan:
      return ScanChanges(node);
    case kFilter:
      return FilterChanges(node);
    case kJoin:
      return JoinChanges(node);
    case kSideJoin:
      return SideChanges(node);
    case kUnion:
      return UnionChanges(node);
    case kAggregate:
      return AggregateChanges(node);
    case kWindow:
      return WindowChanges(node);
    default:
      return TopChanges(node);
  }
}

const std::optional<Changes>& Evaluator::ChangesOf(const Node& node) {
  if (!changes_.contains(&node)) {
    changes_[&node] = IsTouched(node) ? Derive(node) : std::nullopt;
    if (settings_.is_careful) {
      Settled(node);
    }
  }
  return changes_[&node];
}

const std::optional<Held>& Evaluator::Settled(const Node& node) {
  ChangesOf(node);
  std::optional<Changes>& changes = changes_[&node];
  const auto [entry, is_new] = settled_.try_emplace(&node);
  if (!is_new || !changes) {
    return entry->second;
  }
  // Values that are equal in SQL may yet differ, as 0.0 and -0.0 do.
  std::string groups = ListOf(node.outputs);
  for (const ColumnId column : node.outputs) {
    const ColumnType& type = plan_.types.at(column);
    if (type.stored.IsFloating()) {
      groups += fmt::format(", signbit({})", NameOf(column));
    } else if (type.sql.find("INTERVAL") != std::string::npos ||
               type.stored.Contains(schema::TypeId::kDouble) ||
               type.stored.Contains(schema::TypeId::kFloat)) {
      groups += fmt::format(", {}::VARCHAR", NameOf(column));
    }
  }
  const Held held = scratch_.Hold(
      changes->may_cancel
          ? fmt::format(
                "FROM (SELECT {0}, sum({1})::BIGINT AS {1} FROM ({2}) GROUP BY {3}) WHERE {1} <> 0",
                ListOf(node.outputs), kWeight, changes->sql, groups)
          : changes->sql);
  if (held.count == 0) {
    changes.reset();
  } else {
    changes = {"SELECT * FROM " + held.sql, changes->has_removals, false};
    entry->second = held;
  }
  return entry->second;
}

}  // namespace silt::views
