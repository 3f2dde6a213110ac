#include "run/executing/removals.h"

#include "base/strings.h"
#include "engine/sql/quote.h"
#include "table/change.h"

namespace silt::run {
namespace {

struct KeyOrigin {
  std::vector<std::string> columns;  // Of @source.
  bool is_computed = false;
};

bool MayReadSource(const engine::NamedOutput& output) {
  return output.tables.empty() ||
         std::ranges::any_of(output.tables, [](const engine::TableName& table) {
           return Join(table, ".") == project::kSourcePlaceholder;
         });
}

KeyOrigin OriginOf(const engine::QueryFacts& facts, const std::string& key) {
  KeyOrigin origin{{key}};
  for (const engine::NamedOutput& output : std::views::reverse(facts.outputs)) {
    if (MayReadSource(output) && std::erase_if(origin.columns, [&](const auto& name) {
                                   return EqualsIgnoreCase(output.name, name);
                                 }) > 0) {
      std::ranges::copy(output.columns, std::back_inserter(origin.columns));
      origin.is_computed |= output.value.column.empty();
    }
  }
  return origin;
}

}  // namespace

std::vector<std::string> SourceColumnsOf(const project::Model& model,
                                         const std::vector<std::string>& outputs) {
  std::vector<std::string> columns;
  for (const std::string& output : outputs) {
    for (std::string& column : OriginOf(model.facts, output).columns) {
      if (!ContainsIgnoreCase(columns, column)) {
        columns.push_back(std::move(column));
      }
    }
  }
  return columns;
}

bool IsComputed(const project::Model& model, const std::string& output) {
  return OriginOf(model.facts, output).is_computed;
}

std::vector<std::string> OutputsWithKey(const project::Model& model, const schema::Schema& outputs,
                                        const std::vector<std::string>& source_key,
                                        bool is_needed) {
  std::vector<std::string> key;
  for (const std::string& column : source_key) {
    const auto found = std::ranges::find_if(outputs, [&](const schema::Field& output) {
      const KeyOrigin origin = OriginOf(model.facts, output.name);
      return !origin.is_computed && origin.columns.size() == 1 &&
             EqualsIgnoreCase(origin.columns[0], column);
    });
    if (found == outputs.end() && is_needed) {
      project::Place{model.place.file, model.query_line}.Fail(fmt::format(
          "the source finds a changed row by {}, which the query does not pass on. Select it as it "
          "is.",
          column));
    }
    if (found == outputs.end()) {
      return {};
    }
    key.push_back(found->name);
  }
  return key;
}

std::string WithRemovals(const Step& step, const kinds::Rows& rows,
                         const std::vector<std::string>& source_key) {
  const project::Model& model = step.model;
  const bool drops_rows = model.facts.filters_rows ||
                          std::ranges::any_of(model.row_rules, [](const project::RowRule& rule) {
                            return rule.action == project::RowRule::Action::kDrop ||
                                   rule.action == project::RowRule::Action::kQuarantine;
                          });
  std::string keys;
  std::string may_be_stored;
  bool is_computed = false;
  for (const std::string& key : rows.key) {
    const KeyOrigin origin = OriginOf(model.facts, key);
    for (const std::string& column : origin.columns) {
      if (!ContainsIgnoreCase(source_key, column)) {
        model.kind.place().Fail(fmt::format(
            "of a deleted row the source gives only {}, so it cannot be found by {}. Use the "
            "source's key{}.",
            Join(source_key, ", "), column,
            step.source_traits().holds_database_log ? ", or set REPLICA IDENTITY FULL on its table"
                                                    : ""));
      }
    }
    if (origin.is_computed && model.facts.filters_rows) {
      model.kind.place().Fail(fmt::format(
          "the query both computes its key {} and filters rows, so rows that the source deletes "
          "would stay. Do one of the two in a model of its own.",
          key));
    }
    is_computed |= origin.is_computed;
    if (!origin.is_computed) {
      const std::string column = engine::QuoteName(origin.columns[0]);
      const schema::DataType& type = schema::FindField(rows.columns, key)->type;
      keys += fmt::format("{} AS {}, ", engine::Cast(column, type), engine::QuoteName(key));
      if (type.id != schema::TypeId::kVoid) {
        may_be_stored += fmt::format(" AND ({0} IS NULL OR TRY_CAST({0} AS {1}) IS NOT NULL)",
                                     column, engine::SqlType(type));
      }
    }
  }
  if (!drops_rows || is_computed) {
    return rows.query;
  }
  return fmt::format(
      "FROM {0} UNION ALL BY NAME SELECT {1} if({2} = '{3}', {2}, '{4}') AS {2}, {5} FROM {6} "
      "WHERE {2} <> '{7}'{8}",
      engine::Enclose(rows.query), keys, table::kChangeTypeColumn, table::kDelete, table::kPreimage,
      table::kSequenceColumn, rows.bindings.source, table::kInsert, may_be_stored);
}

}  // namespace silt::run
