// Windows and tops, whose rows depend on their neighbours in some order.

#include "base/strings.h"
#include "views/evaluator.h"

namespace silt::views {
namespace {

// Ties go by all columns, so that the same rows always give the same top.
std::string OrderOf(const Node& top) {
  return ReplaceAll(top.sql, kTieMarker, ListOf(top.outputs));
}

// A top keeps rows in reserve, so that few deletions make it read its input again.
int64_t KeptRows(const Node& top) {
  return (2 * (top.limit + top.offset)) + 16;
}

}  // namespace

NodeStates::Layout Evaluator::PlainLayout(const Node& node) const {
  NodeStates::Layout layout;
  for (const ColumnId column : node.outputs) {
    layout.push_back({NameOf(column), plan_.types.at(column)});
  }
  return layout;
}

std::string Evaluator::WindowRows(const Node& node, When when, const Keys& keys) {
  if (plan_.HasState(node)) {
    return states_.Read(node, when, PlainLayout(node), {}, keys);
  }
  const Keys of_partitions = keys.Through([&](ColumnId column) {
    return node.computed.empty() || std::ranges::count(node.keys, column, &KeyPair::left) > 0
               ? std::optional(column)
               : std::nullopt;
  });
  const std::string rows = fmt::format("SELECT {} FROM ({})", OutputsOf(node),
                                       Rows(*node.inputs[0], when, of_partitions));
  return scratch_.Completing(rows, keys, of_partitions);
}

void Evaluator::BuildWindow(const Node& node) {
  states_.Replace(
      node, PlainLayout(node), {},
      fmt::format("SELECT {} FROM ({})", OutputsOf(node), Rows(*node.inputs[0], When::kNew)));
}

std::optional<Changes> Evaluator::WindowChanges(const Node& node) {
  const std::optional<Held>& changes = Settled(*node.inputs[0]);
  if (!changes) {
    return std::nullopt;
  }
  Keys keys;
  if (plan_.HasState(node)) {
    BuildWindow(node);
  } else {
    keys = KeysOfGroups(node, *changes);
  }
  return Difference(node, Rows(node, When::kNew, keys), Rows(node, When::kOld, keys));
}

std::string Evaluator::TopRows(const Node& node, When when) {
  return fmt::format("FROM ({}) ORDER BY {} LIMIT {} OFFSET {}",
                     states_.Read(node, when, PlainLayout(node), {}, {}), OrderOf(node), node.limit,
                     node.offset);
}

void Evaluator::BuildTop(const Node& node) {
  const Held kept =
      scratch_.Hold(fmt::format("FROM ({}) ORDER BY {} LIMIT {}", Rows(*node.inputs[0], When::kNew),
                                OrderOf(node), KeptRows(node)));
  states_.Replace(node, PlainLayout(node), {}, "FROM " + kept.sql);
  states_.SetComplete(node, kept.count < KeptRows(node));
}

// The kept rows are the first of the input. Changes beyond the last of them say nothing about what
// comes next, and are left out. Returns false if too few remain.
bool Evaluator::AdvanceTop(const Node& node, const Held& changes) {
  const bool is_complete = states_.IsComplete(node);
  const std::string outputs = ListOf(node.outputs);
  const std::string ranked = fmt::format(
      "SELECT *, row_number() OVER (ORDER BY {0}) AS place FROM (SELECT {1}, sum({2})::BIGINT AS "
      "copies, bool_or(was_kept) AS was_kept FROM (SELECT {1}, 1 AS {2}, true AS was_kept FROM "
      "({3}) UNION ALL SELECT {1}, {2}, false FROM {4}) GROUP BY {1})",
      OrderOf(node), outputs, kWeight, states_.Read(node, When::kOld, PlainLayout(node), {}, {}),
      changes.sql);
  const Held kept = scratch_.Hold(fmt::format(
      "SELECT {0} FROM (SELECT *, unnest(range(least(copies, {1}))) FROM (FROM ({2}) "
      "QUALIFY place <= max(place) FILTER (was_kept) OVER () OR {3})) ORDER BY place LIMIT {1}",
      outputs, KeptRows(node), ranked, is_complete));
  if (!is_complete && kept.count < node.limit + node.offset) {
    return false;
  }
  states_.Replace(node, PlainLayout(node), {}, "FROM " + kept.sql);
  states_.SetComplete(node, is_complete && kept.count < KeptRows(node));
  return true;
}

std::optional<Changes> Evaluator::TopChanges(const Node& node) {
  const std::optional<Held>& changes = Settled(*node.inputs[0]);
  if (!changes) {
    return std::nullopt;
  }
  if (!AdvanceTop(node, *changes)) {
    BuildTop(node);
  }
  return Difference(node, TopRows(node, When::kNew), TopRows(node, When::kOld));
}

}  // namespace silt::views
