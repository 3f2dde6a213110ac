#include "run/executing/quality.h"

#include "base/log.h"
#include "base/strings.h"
#include "base/units.h"
#include "engine/sql/quote.h"
#include "table/condition_keys.h"
#include "table/keys.h"

namespace silt::run {
namespace {

using RuleAction = project::RowRule::Action;

std::string Examples(engine::Session& session, const std::string& query) {
  constexpr int kMostShown = 3;
  return "\n  " + Join(session.ShowRows(query, kMostShown), "\n  ") + "\n";
}

// A rule is broken unless its condition is true. What a change row takes away breaks none.
std::string Breaks(engine::Session& session, const project::RowRule& rule,
                   const kinds::Rows& rows) {
  std::string test =
      engine::Enclose(project::ExpandBatchMacros(rule.condition, rows.bindings)) + " IS NOT TRUE";
  try {
    session.Describe(fmt::format("FROM {} WHERE {}", engine::Enclose(rows.query), test));
  } catch (const engine::SqlError& error) {
    rule.place.Fail(fmt::format("in the constraint {}: {}", rule.name, error.what()));
  }
  if (rows.are_changes) {
    test += fmt::format(" AND {} IN ({}, {})", table::kChangeTypeColumn,
                        engine::QuoteText(table::kInsert), engine::QuoteText(table::kPostimage));
  }
  return test;
}

// The rows that an audit must look at, which are as few as its meaning allows.
engine::Expansion AuditedRows(const Step& step, const project::Audit& audit,
                              const table::Change& change) {
  engine::Session& session = change.session();
  const bool is_grain = audit.name == "grain";
  const engine::Relation written = change.WrittenRows();
  if (audit.is_by_row || (step.kind->traits().replaces_intervals() && !is_grain)) {
    return {"FROM " + written.sql(), {written}};
  }
  const std::string condition = is_grain ? step.kind->current_condition() : "true";
  const auto is_stored = [&](const std::string& name) {
    return schema::FindField(change.schema(), name) != nullptr;
  };
  if (audit.group_columns.empty() || !change.has_rows() ||
      !std::ranges::all_of(audit.group_columns, is_stored)) {
    const engine::Relation all = change.RowsAfter();
    return {fmt::format("FROM {} WHERE {}", all.sql(), condition), {all}};
  }
  engine::Lookup lookup{
      .keys = audit.group_columns,
      .columns = is_grain ? table::ColumnsReadBy(change.schema(), "", {condition}) : std::nullopt};
  const engine::Relation keys =
      session.Materialize(fmt::format("SELECT DISTINCT {} FROM {}",
                                      engine::QuoteNames(audit.group_columns), written.sql()),
                          &lookup.wanted_count);
  lookup.wanted = "FROM " + keys.sql();
  const engine::Relation all = change.RowsAfter(lookup);
  return {fmt::format("FROM {} t SEMI JOIN {} k ON {} WHERE {}", all.sql(), keys.sql(),
                      table::KeyCondition(session, audit.group_columns, "t", "k", keys.sql()),
                      condition),
          {all, keys}};
}

}  // namespace

Screened ApplyRowRules(engine::Session& session, const project::Model& model, kinds::Rows rows,
                       Violations& violations) {
  if (model.row_rules.empty()) {
    return {std::move(rows)};
  }
  std::string flags;
  std::string counts;
  std::string is_rejected = "false";
  std::string reasons;
  for (size_t i = 0; i < model.row_rules.size(); ++i) {
    const project::RowRule& rule = model.row_rules[i];
    flags += fmt::format(", {} AS __silt_breaks_{}", Breaks(session, rule, rows), i);
    counts += fmt::format("count_if(__silt_breaks_{}), ", i);
    if (rule.action == RuleAction::kDrop || rule.action == RuleAction::kQuarantine) {
      is_rejected += fmt::format(" OR __silt_breaks_{}", i);
    }
    if (rule.action == RuleAction::kQuarantine) {
      reasons +=
          fmt::format(", if(__silt_breaks_{}, {}, NULL)", i,
                      engine::QuoteText(Redact(fmt::format("breaks the constraint {} ({})",
                                                           rule.name, Trim(rule.condition)))));
    }
  }
  Screened result;
  result.holder =
      session.Materialize(fmt::format("SELECT *{} FROM {}", flags, engine::Enclose(rows.query)));
  const std::string& marked = result.holder.sql();
  const std::string columns = engine::QuoteNames(schema::FieldNames(rows.columns));
  const engine::Row found =
      session.Query(fmt::format("SELECT {} count_if({}) FROM {}", counts, is_rejected, marked))[0];
  const auto count = [&](size_t i) { return ParseInteger(found[i].value_or("")).value_or(0); };
  for (size_t i = 0; i < model.row_rules.size(); ++i) {
    const project::RowRule& rule = model.row_rules[i];
    violations[rule.name] += count(i);
    if (count(i) > 0 && rule.action == RuleAction::kFail) {
      throw PlacedError(
          "{}: the constraint {} ({}) is broken by {}, such as:{}Nothing of the batch was "
          "committed. Fix the row or leave it out in the query, or choose ON VIOLATION QUARANTINE.",
          rule.place.ToString(), rule.name, Trim(rule.condition), Counted(count(i), "row"),
          Examples(session,
                   fmt::format("SELECT {} FROM {} WHERE __silt_breaks_{}", columns, marked, i)));
    }
  }
  result.rejected = count(model.row_rules.size());
  if (!reasons.empty() && result.rejected > 0) {
    result.quarantined = fmt::format(
        "SELECT concat_ws('; '{0}) AS reason, to_json(struct_pack({1}))::VARCHAR AS record FROM "
        "{2} WHERE concat_ws(''{0}) <> ''",
        reasons, columns, marked);
  }
  rows.query = fmt::format("SELECT {} FROM {} WHERE NOT ({})", columns, marked, is_rejected);
  result.rows = std::move(rows);
  return result;
}

std::string PassesRowRules(engine::Session& session, const project::Model& model,
                           const kinds::Rows& rows) {
  std::string passes = "true";
  for (const project::RowRule& rule : model.row_rules) {
    if (rule.action == RuleAction::kDrop || rule.action == RuleAction::kQuarantine) {
      passes += " AND NOT (" + Breaks(session, rule, rows) + ")";
    }
  }
  return passes;
}

void RunAudits(engine::Session& session, const Step& step, const table::Change* change,
               const project::Bindings& bindings, Violations& violations) {
  std::string failures;
  for (const project::Audit& audit : step.model.audits) {
    const auto rows = change != nullptr ? AuditedRows(step, audit, *change) : engine::Expansion();
    const auto shadow =
        change != nullptr ? session.warehouse().Shadow(step.model.name, rows.query) : nullptr;
    const std::string query = project::ExpandBatchMacros(audit.query, bindings);
    int64_t count = 0;
    try {
      count = session.QueryInteger("SELECT count(*) FROM " + engine::Enclose(query));
    } catch (const engine::SqlError& error) {
      throw PlacedError("{}: the audit {} cannot be run: {}", audit.place.ToString(), audit.name,
                        error.what());
    }
    if (count == 0) {
      continue;
    }
    violations[audit.name] += count;
    const std::string message = fmt::format(
        "{}: {}, such as:{}", audit.place.ToString(),
        audit.name == "grain"
            ? fmt::format("the grain ({}) is not unique for {}", Join(audit.group_columns, ", "),
                          Counted(count, "value"))
            : fmt::format("the audit {} fails on {}", audit.name, Counted(count, "row")),
        Examples(session, query));
    if (audit.is_blocking) {
      failures += message;
    } else {
      Warn(fmt::format("{}: {}", step.model.DisplayName(), Trim(message)));
    }
  }
  if (!failures.empty()) {
    throw PlacedError("{}{}Fix the input or the query, and run again.", failures,
                      change != nullptr ? "Nothing of the batch was committed. " : "");
  }
}

}  // namespace silt::run
