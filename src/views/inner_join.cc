// Inner joins. A few rows are joined with one input after the other, and each step reads only the
// rows of that input which have their keys.

#include "base/strings.h"
#include "views/estimates.h"
#include "views/evaluator.h"

namespace silt::views {
namespace {

bool Has(const Columns& columns, ColumnId column) {
  return std::ranges::count(columns, column) > 0;
}

std::string KeyTest(const KeyPair& key) {
  return fmt::format("{} {} {}", NameOf(key.left), key.matches_nulls ? "IS NOT DISTINCT FROM" : "=",
                     NameOf(key.right));
}

// The join's keys between these columns and the input, asked of the input.
Keys KeysBetween(const Node& join, const Columns& columns, const Node& input) {
  Keys keys;
  for (const KeyPair& key : join.keys) {
    for (const auto& [ours, theirs] : {std::pair(key.left, key.right), {key.right, key.left}}) {
      if (Has(columns, ours) && Has(input.outputs, theirs)) {
        keys.parts.push_back({theirs, ours, key.matches_nulls});
      }
    }
  }
  return keys;
}

}  // namespace

// The one that keeps the result smallest.
size_t Evaluator::NextInput(const Node& node, const Partial& partial,
                            const std::set<size_t>& preferred) {
  std::optional<std::tuple<double, double, size_t>> best;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (partial.joined.contains(i)) {
      continue;
    }
    Columns columns;
    for (const Keys::Part& part : KeysBetween(node, partial.columns, *node.inputs[i]).parts) {
      columns.push_back(part.column);
    }
    const Estimate estimate = EstimateRows(inputs_, *node.inputs[i], columns);
    const std::tuple score(estimate.rows_per_key * (preferred.contains(i) ? 0.1 : 1), estimate.rows,
                           i);
    best = std::min(best.value_or(score), score);
  }
  return std::get<2>(*best);
}

Evaluator::Partial Evaluator::Extend(const Node& node, const Partial& partial, size_t index,
                                     When when) {
  const Node& input = *node.inputs[index];
  Partial next{.joined = partial.joined, .is_weighted = partial.is_weighted};
  next.joined.insert(index);
  const auto is_in = [&](const std::set<size_t>& joined, const ColumnSet& columns) {
    return std::ranges::all_of(columns, [&](ColumnId column) {
      return std::ranges::any_of(joined,
                                 [&](size_t i) { return Has(node.inputs[i]->outputs, column); });
    });
  };
  std::string condition = "true";
  ColumnSet needed(node.outputs.begin(), node.outputs.end());
  const auto place = [&](const ColumnSet& columns, const std::string& test) {
    if (!is_in(next.joined, columns)) {
      needed.insert(columns.begin(), columns.end());
    } else if (!is_in(partial.joined, columns)) {
      condition += " AND " + test;
    }
  };
  for (const KeyPair& key : node.keys) {
    place({key.left, key.right}, KeyTest(key));
  }
  for (const Predicate& predicate : node.predicates) {
    place(predicate.columns, predicate.sql);
  }
  std::ranges::copy_if(needed, std::back_inserter(next.columns),
                       [&](ColumnId column) { return is_in(next.joined, {column}); });
  Keys keys = KeysBetween(node, partial.columns, input);
  keys.rows = partial.rows;
  next.rows = scratch_.Hold(fmt::format("SELECT {}{} FROM ({}), {} WHERE {}", ListOf(next.columns),
                                        next.is_weighted ? fmt::format(", {}", kWeight) : "",
                                        Rows(input, when, keys), partial.rows.sql, condition));
  return next;
}

std::string Evaluator::JoinRows(const Node& node, When when, const Keys& keys) {
  // The input to start from is the smallest that has a key's column, or one that is joined to it.
  std::optional<std::pair<double, size_t>> best;
  const auto take_for = [&](const Node& input) {
    return keys.Through([&](ColumnId column) -> std::optional<ColumnId> {
      for (const Keys::Part& part : KeysBetween(node, {column}, input).parts) {
        if (plan_.types.at(part.column).sql == plan_.types.at(column).sql) {
          return part.column;
        }
      }
      return Has(input.outputs, column) ? std::optional(column) : std::nullopt;
    });
  };
  for (size_t i = 0; i < node.inputs.size() && !keys.parts.empty(); ++i) {
    if (!take_for(*node.inputs[i]).parts.empty()) {
      const std::pair score(EstimateRows(inputs_, *node.inputs[i], {}).rows, i);
      best = std::min(best.value_or(score), score);
    }
  }
  if (!best) {
    std::vector<std::string> tables;
    std::vector<std::string> tests = {"true"};
    for (const Node* input : node.inputs) {
      tables.push_back("(" + Rows(*input, when) + ")");
    }
    std::ranges::transform(node.keys, std::back_inserter(tests), KeyTest);
    std::ranges::transform(node.predicates, std::back_inserter(tests), &Predicate::sql);
    return fmt::format("FROM {} WHERE {}", Join(tables, ", "), Join(tests, " AND "));
  }
  const Node& first = *node.inputs[best->second];
  const Keys applied = take_for(first);
  Partial partial{{best->second}, scratch_.Hold(Rows(first, when, applied)), first.outputs};
  while (partial.joined.size() < node.inputs.size()) {
    partial = Extend(node, partial, NextInput(node, partial, {}), when);
  }
  return scratch_.Completing("FROM " + partial.rows.sql, keys, applied);
}

// Each changed input gives a term, with the inputs before it as they are now and those after it as
// they were. Once a term has met all changed inputs, it goes on together with the others that have.
std::optional<Changes> Evaluator::JoinChanges(const Node& node) {
  std::set<size_t> changed;
  bool has_removals = false;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (Settled(*node.inputs[i])) {
      changed.insert(i);
      has_removals |= ChangesOf(*node.inputs[i])->has_removals;
    }
  }
  std::map<std::set<size_t>, std::vector<Partial>> alike;
  for (const size_t origin : changed) {
    const Node& input = *node.inputs[origin];
    Partial partial{{origin}, *Settled(input), input.outputs, true};
    while (partial.rows.count > 0 && !std::ranges::includes(partial.joined, changed)) {
      const size_t next = NextInput(node, partial, changed);
      partial = Extend(node, partial, next,
                       next > origin && changed.contains(next) ? When::kOld : When::kNew);
    }
    if (partial.rows.count > 0) {
      alike[partial.joined].push_back(partial);
    }
  }
  std::vector<Changes> terms;
  for (const auto& [joined, partials] : alike) {
    Partial partial = partials[0];
    std::vector<std::string> parts;
    for (const Partial& each : partials) {
      parts.push_back("FROM " + each.rows.sql);
    }
    std::string rows = "(" + Join(parts, " UNION ALL ") + ")";
    if (parts.size() > 1 && joined.size() < node.inputs.size()) {
      partial.rows = scratch_.Hold("FROM " + rows);
    }
    while (partial.rows.count > 0 && partial.joined.size() < node.inputs.size()) {
      partial = Extend(node, partial, NextInput(node, partial, {}), When::kNew);
      rows = partial.rows.sql;
    }
    if (partial.rows.count > 0) {
      terms.push_back({fmt::format("SELECT {}, {} FROM {}", ListOf(node.outputs), kWeight, rows),
                       has_removals, has_removals});
    }
  }
  return Sum(terms);
}

}  // namespace silt::views
