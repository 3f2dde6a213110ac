// What a purge does to the events that APPLY_CHANGES keeps.

#include "base/strings.h"
#include "engine/sql/quote.h"
#include "kinds/event_log.h"
#include "table/constraints.h"
#include "table/state_rows.h"

namespace silt::kinds {
namespace {

// The row's value wherever the event has one, so that what the event left out stays left out.
std::string WhereGiven(const std::string& event, const std::string& row,
                       const schema::DataType& type) {
  std::vector<std::string> fields;
  for (const schema::Field& field :
       type.id == schema::TypeId::kStruct ? type.children : schema::Schema()) {
    const auto part = [&](const std::string& whole) {
      return fmt::format("struct_extract({}, {})", whole, engine::QuoteText(field.name));
    };
    fields.push_back(engine::QuoteName(field.name) +
                     " := " + WhereGiven(part(event), part(row), field.type));
  }
  return fmt::format("CASE WHEN {} IS NOT NULL AND {} IS NOT NULL THEN {} END", event, row,
                     fields.empty() ? row : "struct_pack(" + Join(fields, ", ") + ")");
}

std::string WithValuesOfRows(table::Change& change, const EventRule& rule,
                             const std::string& events, const std::string& rows) {
  const schema::Schema given = change.session().Describe("FROM " + events);
  schema::Schema columns = change.schema();
  std::erase_if(columns, [](const schema::Field& column) {
    return column.name == kStartColumn || column.name == kEndColumn;
  });
  std::string outputs;
  std::string covers = "NOT e.__silt_deletes";
  for (const schema::Field& column : columns) {
    const std::string event = engine::QuoteColumn("e", column.name);
    const std::string row = engine::QuoteColumn("t", column.name);
    const bool is_key = ContainsIgnoreCase(rule.keys, column.name);
    const std::string value = rule.ignores_nulls ? WhereGiven(event, row, column.type) : row;
    outputs += fmt::format("{} AS {}, ", is_key ? event : value, engine::QuoteName(column.name));
    covers += is_key ? fmt::format(" AND {} IS NOT DISTINCT FROM {}", event, row) : "";
  }
  if (rule.keeps_versions) {
    covers += fmt::format(" AND t.{} <= e.__silt_at AND (e.__silt_at < t.{}) IS NOT FALSE",
                          kStartColumn, kEndColumn);
  }
  std::ranges::copy_if(given, std::back_inserter(columns), [](const schema::Field& column) {
    return column.name.starts_with("__silt_");
  });
  return fmt::format(
      "FROM (SELECT {} e.__silt_at, e.__silt_batch, e.__silt_order, t.__silt_is_row IS NULL AS "
      "__silt_deletes, e.__silt_seen_ms FROM ({}) e "
      "LEFT JOIN (SELECT *, true AS __silt_is_row FROM {}) t ON {}) ORDER BY {}",
      outputs, table::RowsAsStored(change, columns, given, "FROM " + events), rows, covers,
      engine::QuoteNames(rule.keys));
}

}  // namespace

int64_t PurgeEvents(table::Change& change, const EventRule& rule, table::KindState& state) {
  table::StateRows log(change, state.segments["events"]);
  if (!log.empty() && rule.keeps_values()) {
    CheckSameRule(rule, state);
    const engine::Relation rows = change.Rows();
    log.Replace(WithValuesOfRows(change, rule, log.sql(), rows.sql()));
  }
  return log.empty() ? 0
                     : change.session().QueryInteger(fmt::format(
                           "SELECT count(*) FROM (SELECT 1 FROM {} GROUP BY {} HAVING "
                           "arg_max(__silt_deletes, (__silt_at, __silt_batch, __silt_order)))",
                           log.sql(), engine::QuoteNames(rule.keys)));
}

}  // namespace silt::kinds
