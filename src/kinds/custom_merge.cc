#include "kinds/custom_merge.h"

#include "base/strings.h"
#include "engine/sql/quote.h"
#include "table/keys.h"

namespace silt::kinds {
namespace {

using table::MergeClause;
using Action = MergeClause::Action;
using When = MergeClause::When;

std::vector<MergeClause> ReadMatchedClauses(engine::TokenReader& reader) {
  std::vector<MergeClause> clauses;
  const bool is_enclosed = reader.Accept("(");
  do {
    reader.Expect("WHEN MATCHED");
    MergeClause& clause = clauses.emplace_back();
    if (reader.Accept("AND")) {
      clause.condition = reader.Until({"THEN"});
    }
    reader.Expect("THEN");
    if (reader.Accept("DELETE")) {
      clause.action = Action::kDelete;
    } else if (!reader.Accept("DO NOTHING")) {
      reader.Expect("UPDATE SET");
      clause.action = Action::kUpdate;
      clause.takes_all_columns = reader.Accept("*");
      for (bool more = !clause.takes_all_columns; more;) {
        std::vector<std::string> path = reader.DottedName();
        path.erase(path.begin(),
                   path.begin() + (path.size() > 1 && EqualsIgnoreCase(path[0], "target") ? 1 : 0));
        reader.Expect("=");
        clause.assignments.push_back({std::move(path), std::string(reader.Until({",", "WHEN"}))});
        more = reader.Accept(",") && !reader.Sees("WHEN");
      }
    }
  } while (reader.Accept(",") || reader.Sees("WHEN"));
  if (is_enclosed) {
    reader.Expect(")");
  }
  return clauses;
}

// SQL for whether the update would leave the row as it is.
std::string ChangesNothing(const schema::Schema& schema, const MergeClause& clause) {
  auto values = table::AssignedValues(schema, "target", clause.assignments, true);
  std::vector<std::string> tests = {"true"};
  for (const schema::Field& column : schema) {
    const std::string stored = engine::QuoteColumn("target", column.name);
    if (clause.takes_all_columns) {
      values[column.name] = engine::QuoteColumn("source", column.name);
    }
    if (values.contains(column.name) && values[column.name] != stored) {
      tests.push_back(stored + " IS NOT DISTINCT FROM " +
                      engine::Cast(engine::Enclose(values[column.name]), column.type));
    }
  }
  return Join(tests, " AND ");
}

std::string OrderOf(std::string_view alias, const std::vector<std::string>& names) {
  std::vector<std::string> values;
  values.reserve(names.size());
  for (const std::string& name : names) {
    values.push_back(engine::QuoteColumn(alias, name));
  }
  return table::UpsertBatch::SortKey(values);
}

}  // namespace

std::optional<CustomMerge> CustomMerge::Read(const project::Clause& clause) {
  CustomMerge merge;
  if (const project::Option* option = clause.Find("when_matched")) {
    option->Read(ReadMatchedClauses);
    merge.when_matched_ = *option;
  }
  if (const project::Option* option = clause.Find("merge_filter")) {
    merge.filter_ = option->value();
  }
  return merge.when_matched_ || merge.filter_ ? std::optional(merge) : std::nullopt;
}

table::RowCounts CustomMerge::Run(table::Change& change, const table::UpsertRule& rule,
                                  const table::UpsertBatch& batch,
                                  const project::Bindings& bindings) const {
  const schema::Schema& schema = change.schema();
  const std::string filter =
      engine::Enclose(project::ExpandBatchMacros(filter_.value_or("true"), bindings));
  table::MergeSpec spec{.target_alias = "target", .source_alias = "source", .recurs = true};
  spec.source_query = fmt::format(
      "SELECT {}, {} AS __silt_delete FROM {} b", batch.Outputs("b", schema::FieldNames(schema)),
      rule.has_deletes() && batch.size() > 0 ? "b.is_delete" : "false", batch.sql());
  spec.condition = table::KeyCondition(change.session(), rule.keys, "target", "source",
                                       engine::Enclose(spec.source_query)) +
                   " AND " + filter;
  if (!rule.order_by.empty()) {
    const std::string is_dated =
        rule.takes_change_rows
            ? engine::QuoteColumn("source", rule.order_by[0]) + " IS NOT NULL OR NOT __silt_delete"
            : "true";
    spec.clauses.push_back(
        {.condition = fmt::format("({}) AND {} < {}", is_dated, OrderOf("source", rule.order_by),
                                  OrderOf("target", rule.order_by))});
  }
  spec.clauses.push_back({.condition = "__silt_delete", .action = Action::kDelete});
  const std::string matched = project::ExpandBatchMacros(
      when_matched_ ? when_matched_->value() : "WHEN MATCHED THEN UPDATE SET *", bindings);
  engine::TokenReader reader(matched);
  for (MergeClause& clause : ReadMatchedClauses(reader)) {
    if (clause.action == Action::kUpdate) {
      spec.clauses.push_back({.condition = engine::Enclose(clause.condition.value_or("true")) +
                                           " AND " + ChangesNothing(schema, clause)});
    }
    spec.clauses.push_back(std::move(clause));
  }
  spec.clauses.push_back({.when = When::kNotMatched,
                          .condition = "NOT __silt_delete",
                          .action = Action::kInsert,
                          .takes_all_columns = true});
  if (rule.deletes_missing) {
    spec.clauses.push_back(
        {.when = When::kNotMatchedBySource, .condition = filter, .action = Action::kDelete});
  }
  table::MergeCounts counts = table::Merge(change, spec);
  counts.applied = counts.written() + (rule.deletes_missing ? 0 : counts.deleted);
  return counts;
}

}  // namespace silt::kinds
