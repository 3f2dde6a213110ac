#include "table/merge.h"

#include <algorithm>

#include "base/strings.h"
#include "engine/sql/quote.h"
#include "engine/sql/tokens.h"
#include "table/condition_keys.h"
#include "table/constraints.h"
#include "table/evolution.h"
#include "table/identity.h"

namespace silt::table {
namespace {

using Action = MergeClause::Action;
using When = MergeClause::When;

class Merger {
 public:
  Merger(Change& change, const MergeSpec& spec)
      : change_(change),
        session_(change.session()),
        spec_(spec),
        as_target_(" AS " + engine::QuoteName(spec.target_alias)),
        source_columns_(session_.Describe(spec.source_query)) {}

  MergeCounts Run() {
    ReadSource();
    if (spec_.evolves_schema) {
      Evolve();
    }
    FindPairs();
    for (size_t i = 0; i < spec_.clauses.size(); ++i) {
      const MergeClause& clause = spec_.clauses[i];
      if (clause.action == Action::kNothing) {
        continue;
      }
      if (clause.when == When::kMatched) {
        ApplyMatched(i);
      } else if (clause.when == When::kNotMatched) {
        ApplyNotMatched(i);
      } else {
        ApplyNotMatchedBySource(i);
      }
    }
    counts_.inserted = change_.Append(new_rows_) - counts_.updated;
    return counts_;
  }

 private:
  void ReadSource() {
    std::string query = spec_.source_query;
    std::string id = "rowid";
    if (schema::FindField(source_columns_, id) != nullptr) {
      id = "__silt_source_row";
      query =
          fmt::format("SELECT *, row_number() OVER () AS {} FROM {}", id, engine::Enclose(query));
    }
    const auto& rows = relations_.emplace_back(session_.Materialize(query, &counts_.source_rows));
    source_ = rows.sql() + " AS " + engine::QuoteName(spec_.source_alias);
    source_id_ = engine::QuoteColumn(spec_.source_alias, id);
  }

  void Evolve() {
    lake::Metadata metadata = change_.metadata();
    for (const MergeClause& clause : spec_.clauses) {
      if (clause.takes_all_columns) {
        AddMissingFields(metadata.schema, source_columns_);
      }
      for (const Assignment& assignment : clause.assignments) {
        const auto& path = assignment.path;
        const bool is_qualified = path.size() > 1 && EqualsIgnoreCase(path[0], spec_.target_alias);
        const auto* column =
            path.empty() ? nullptr : schema::FindField(source_columns_, path[is_qualified ? 1 : 0]);
        if (column != nullptr) {
          AddMissingFields(metadata.schema, {*column});
        }
      }
    }
    change_.SetMetadata(std::move(metadata));
  }

  // SQL for the index of the first clause of this sort whose condition holds, or -1.
  std::string FirstClause(When when) const {
    std::string cases;
    for (size_t i = 0; i < spec_.clauses.size(); ++i) {
      const MergeClause& clause = spec_.clauses[i];
      if (clause.when == when) {
        cases += fmt::format(" WHEN {} THEN {}", engine::Enclose(clause.condition.value_or("true")),
                             clause.action == Action::kNothing ? -1 : static_cast<int>(i));
      }
    }
    return cases.empty() ? "-1" : fmt::format("CASE{} ELSE -1 END", cases);
  }

  // At least the rows that may match, with the columns that decide what becomes of them.
  engine::Relation Candidates() const {
    engine::Lookup lookup{.wanted_count = counts_.source_rows,
                          .columns = ColumnsReadBy(change_.schema(), spec_.target_alias,
                                                   {spec_.condition, FirstClause(When::kMatched)}),
                          .copies_all = spec_.recurs,
                          .recurs = spec_.recurs};
    std::vector<std::string> wanted;
    for (const auto& [stored, given] :
         JoinKeys(spec_.condition, change_.schema(), spec_.target_alias, source_columns_,
                  spec_.source_alias)) {
      lookup.keys.push_back(stored);
      wanted.push_back(given);
    }
    lookup.wanted = fmt::format("SELECT {} FROM {}", engine::QuoteNames(wanted), source_);
    return change_.RowsWithKeys(lookup);
  }

  // An inner join, so that a condition on the target alone only decides what matches.
  void FindPairs() {
    pairs_ = session_.Materialize(fmt::format(
        "SELECT {} AS __silt_pair_file, {} AS __silt_pair_row, {} AS __silt_pair_source, "
        "{} AS __silt_clause FROM {}{} JOIN {} ON {}",
        engine::kFileColumn, engine::kRowColumn, source_id_, FirstClause(When::kMatched),
        Candidates().sql(), as_target_, source_, engine::Enclose(spec_.condition)));
    // Rows that are deleted whatever their match says are deleted once, however many match.
    const auto first = std::ranges::find(spec_.clauses, When::kMatched, &MergeClause::when);
    if (first == spec_.clauses.end() || (first->action == Action::kDelete && !first->condition)) {
      return;
    }
    const auto ambiguous = session_.Query(fmt::format(
        "SELECT left(CAST({} AS VARCHAR), 200) FROM {} WHERE {} IN (SELECT unnest(sources) FROM ("
        "SELECT [min(__silt_pair_source), max(__silt_pair_source)] AS sources FROM {} "
        "WHERE __silt_clause >= 0 GROUP BY __silt_pair_file, __silt_pair_row HAVING count(*) > 1 "
        "LIMIT 1))",
        SourceRow(), source_, source_id_, pairs_.sql()));
    if (!ambiguous.empty()) {
      throw Error(
          "multiple source rows match one target row and would each change it, such as {} "
          "and {}. Reduce the source to one row for each target row.",
          ambiguous.front()[0].value_or(""), ambiguous.back()[0].value_or(""));
    }
  }

  std::string SourceRow() const {
    return fmt::format("struct_pack(*COLUMNS({}.*))", engine::QuoteName(spec_.source_alias));
  }

  RowsByFile PairedRows(const std::string& condition) const {
    return session_.CollectRows(fmt::format(
        "SELECT __silt_pair_file, __silt_pair_row FROM {} WHERE {}", pairs_.sql(), condition));
  }

  std::vector<Assignment> AssignmentsOf(const MergeClause& clause) const {
    const schema::Schema& schema = change_.schema();
    std::vector<Assignment> assignments = clause.assignments;
    if (!assignments.empty() && assignments[0].path.empty()) {
      if (assignments.size() != schema.size()) {
        throw Error("INSERT gives {} values, and the table has {} columns. Name the columns.",
                    assignments.size(), schema.size());
      }
      for (size_t i = 0; i < schema.size(); ++i) {
        assignments[i].path = {schema[i].name};
      }
    }
    for (const schema::Field& column : clause.takes_all_columns ? schema : schema::Schema()) {
      if (IsIdentity(column) && (clause.action == Action::kUpdate ||
                                 schema::FindField(source_columns_, column.name) == nullptr)) {
        continue;
      }
      if (schema::FindField(source_columns_, column.name) != nullptr) {
        assignments.push_back(
            {{column.name}, engine::QuoteColumn(spec_.source_alias, column.name)});
      } else if (!spec_.evolves_schema && !IsGenerated(column)) {
        throw Error(
            "* takes every column of the table from the source, which has no {}. Name the "
            "columns, or write MERGE WITH SCHEMA EVOLUTION.",
            column.name);
      }
    }
    return assignments;
  }

  std::string RowsFor(const MergeClause& clause, const std::string& from) const {
    const auto values = AssignedValues(change_.schema(), spec_.target_alias, AssignmentsOf(clause),
                                       clause.action == Action::kUpdate);
    const std::string rows = CompleteRows(session_, change_.schema(), values, from);
    if (clause.when != When::kMatched && !clause.takes_all_columns) {
      try {
        session_.Describe(rows);
      } catch (const engine::SqlError& error) {
        throw Error("{}\n{}", error.what(),
                    clause.when == When::kNotMatched
                        ? "A NOT MATCHED clause has no target row."
                        : "A NOT MATCHED BY SOURCE clause has no source row.");
      }
    }
    return rows;
  }

  // Deletes or supersedes the rows, and returns whether they need new versions.
  bool Retire(const MergeClause& clause, const RowsByFile& rows) {
    const bool updates = clause.action == Action::kUpdate;
    (updates ? counts_.updated : counts_.deleted) += CountRows(rows);
    updates ? change_.Supersede(rows) : change_.Delete(rows);
    return updates;
  }

  std::string TargetAt(const RowsByFile& rows) {
    return relations_.emplace_back(change_.RowsAt(rows)).sql() + as_target_;
  }

  void ApplyMatched(size_t index) {
    const MergeClause& clause = spec_.clauses[index];
    const std::string is_chosen = fmt::format("__silt_clause = {}", index);
    const RowsByFile rows = PairedRows(is_chosen);
    if (!Retire(clause, rows)) {
      return;
    }
    std::string from = fmt::format("(FROM {} WHERE {}) JOIN {} ON {} = __silt_pair_source",
                                   pairs_.sql(), is_chosen, source_, source_id_);
    if (!clause.takes_all_columns || AssignmentsOf(clause).size() < change_.schema().size()) {
      from += fmt::format(" JOIN {} ON {} = __silt_pair_file AND {} = __silt_pair_row",
                          TargetAt(rows), engine::kFileColumn, engine::kRowColumn);
    }
    new_rows_.updated.push_back(RowsFor(clause, from));
  }

  void ApplyNotMatched(size_t index) {
    new_rows_.inserted.push_back(
        RowsFor(spec_.clauses[index],
                fmt::format("{} ANTI JOIN {} ON {} = __silt_pair_source WHERE {} = {}", source_,
                            pairs_.sql(), source_id_, FirstClause(When::kNotMatched), index)));
  }

  void ApplyNotMatchedBySource(size_t index) {
    const MergeClause& clause = spec_.clauses[index];
    // The clause's own condition stands first, where it can rule out files.
    const RowsByFile rows =
        FindRows(session_, change_.RowsExcept(PairedRows("true")), spec_.target_alias,
                 fmt::format("{} AND {} = {}", engine::Enclose(clause.condition.value_or("true")),
                             FirstClause(When::kNotMatchedBySource), index));
    if (Retire(clause, rows)) {
      new_rows_.updated.push_back(RowsFor(clause, TargetAt(rows)));
    }
  }

  Change& change_;
  engine::Session& session_;
  const MergeSpec& spec_;
  std::string as_target_;
  schema::Schema source_columns_;
  std::string source_;  // With its alias.
  std::string source_id_;
  engine::Relation pairs_;
  std::vector<engine::Relation> relations_;
  NewRows new_rows_;
  MergeCounts counts_;
};

}  // namespace

MergeCounts Merge(Change& change, const MergeSpec& spec) {
  return Merger(change, spec).Run();
}

}  // namespace silt::table
