#include "run/removals.h"

#include "base/strings.h"
#include "engine/quote.h"
#include "table/upsert.h"

namespace silt::run {
namespace {

// The column of @source that the query gives under this name, or nothing if it computes that.
std::optional<std::string> ColumnBehind(const engine::QueryFacts& facts, std::string name) {
  for (const engine::NamedOutput& output : std::views::reverse(facts.outputs)) {
    if (EqualsIgnoreCase(output.name, name)) {
      if (output.value.column.empty()) {
        return std::nullopt;
      }
      name = output.value.column;
    }
  }
  return name;
}

}  // namespace

std::string WithRemovals(const Step& step, const kinds::Rows& rows,
                         const std::vector<std::string>& source_key) {
  const project::Model& model = step.model;
  const bool drops_rows = model.facts.filters_rows ||
                          std::ranges::any_of(model.row_rules, [](const project::RowRule& rule) {
                            return rule.action == project::RowRule::Action::kDrop ||
                                   rule.action == project::RowRule::Action::kQuarantine;
                          });
  std::string keys;
  for (const std::string& key : step.kind->sort_columns()) {
    const auto column = ColumnBehind(model.facts, key);
    if (!column && model.facts.filters_rows) {
      model.kind.place().Fail(
          fmt::format("the query both computes its key {} and filters rows, so rows that the "
                      "source deletes would stay. "
                      "Do one of the two in a model of its own.",
                      key));
    }
    if (!column) {
      return rows.query;
    }
    if (!ContainsIgnoreCase(source_key, *column)) {
      model.kind.place().Fail(fmt::format(
          "of a deleted row the source gives only {}, so it cannot be found by {}. Use the "
          "source's key{}.",
          Join(source_key, ", "), key,
          model.source->name() == "CDC" ? ", or set REPLICA IDENTITY FULL on its table" : ""));
    }
    keys += fmt::format(
        "{} AS {}, ",
        engine::Cast(engine::QuoteName(*column), delta::FindField(rows.columns, key)->type),
        engine::QuoteName(key));
  }
  if (!drops_rows) {
    return rows.query;
  }
  return fmt::format(
      "FROM {0} UNION ALL BY NAME SELECT {1} if({2} = '{3}', {2}, '{4}') AS {2}, {5} FROM {6} "
      "WHERE {2} <> '{7}'",
      engine::Enclose(rows.query), keys, table::kChangeTypeColumn, table::kDelete, table::kPreimage,
      table::kSequenceColumn, rows.bindings.source, table::kInsert);
}

}  // namespace silt::run
