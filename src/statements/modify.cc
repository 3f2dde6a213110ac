// MERGE, UPDATE, DELETE and TRUNCATE.

#include "base/strings.h"
#include "engine/sql/quote.h"
#include "statements/statement.h"
#include "table/merge.h"

namespace silt::statements {
namespace {

using Action = table::MergeClause::Action;
using When = table::MergeClause::When;

// The name that the columns of `source`, which is what may follow FROM, are qualified with.
std::string AliasOf(std::string_view source) {
  engine::TokenReader reader(source);
  std::string alias = reader.Peek().IsName() ? reader.DottedName().back() : "source";
  while (!reader.AtEnd()) {
    if (reader.Accept("AS OF")) {
      reader.Next();
    } else if (reader.Sees("(") && !reader.Accept("( )")) {
      reader.Parenthesized();
    } else if (const engine::Token& token = reader.Next();
               token.IsName() && (reader.AtEnd() || reader.Sees("(")) && !token.Is("AT")) {
      alias = token.Value();
    }
  }
  return alias;
}

void ReadSource(Statement& statement, std::initializer_list<std::string_view> stops,
                table::MergeSpec& spec) {
  const std::string_view source = statement.Until(stops);
  spec.source_query = statement.WithPrefix(fmt::format("FROM {}", source));
  spec.source_alias = AliasOf(source);
}

std::string ReadMatchCondition(Statement& statement, const table::MergeSpec& spec) {
  if (!statement.Accept("USING")) {
    statement.Expect("ON");
    return statement.Expression({"WHEN"});
  }
  std::vector<std::string> tests;
  for (const std::string& name : statement.NameList()) {
    tests.push_back(engine::QuoteColumn(spec.target_alias, name) + " = " +
                    engine::QuoteColumn(spec.source_alias, name));
  }
  return Join(tests, " AND ");
}

void ReadInsert(Statement& statement, table::MergeClause& clause) {
  clause.takes_all_columns = statement.Accept("*") || statement.Accept("BY NAME") ||
                             statement.AtEnd() || statement.Sees("WHEN");
  if (clause.takes_all_columns) {
    return;
  }
  std::vector<std::vector<std::string>> columns;
  if (statement.Accept("(")) {
    do {
      columns.push_back(statement.DottedName());
    } while (statement.Accept(","));
    statement.Expect(")");
  }
  statement.Expect("VALUES (");
  do {
    const size_t index = clause.assignments.size();
    clause.assignments.push_back(
        {index < columns.size() ? columns[index] : std::vector<std::string>(),
         statement.ValueOrDefault({","})});
  } while (statement.Accept(","));
  if (!columns.empty() && columns.size() != clause.assignments.size()) {
    statement.Fail(fmt::format("INSERT names {} columns and gives {} values", columns.size(),
                               clause.assignments.size()));
  }
  statement.Expect(")");
}

table::MergeClause ReadClause(Statement& statement) {
  table::MergeClause clause;
  if (statement.Accept("NOT MATCHED BY SOURCE")) {
    clause.when = When::kNotMatchedBySource;
  } else if (statement.Accept("NOT MATCHED BY TARGET") || statement.Accept("NOT MATCHED")) {
    clause.when = When::kNotMatched;
  } else {
    statement.Expect("MATCHED");
  }
  if (statement.Accept("AND")) {
    clause.condition = statement.Expression({"THEN"});
  }
  statement.Expect("THEN");
  if (statement.Accept("DO NOTHING")) {
    clause.action = Action::kNothing;
  } else if (clause.when == When::kNotMatched) {
    statement.Expect("INSERT");
    clause.action = Action::kInsert;
    ReadInsert(statement, clause);
  } else if (statement.Accept("DELETE")) {
    clause.action = Action::kDelete;
  } else {
    statement.Expect("UPDATE");
    clause.action = Action::kUpdate;
    clause.takes_all_columns =
        clause.when == When::kMatched && (statement.Accept("SET *") || statement.Accept("BY NAME"));
    if (!clause.takes_all_columns) {
      statement.Expect("SET");
      clause.assignments = statement.Assignments();
    }
  }
  return clause;
}

table::MergeCounts RunMerge(table::Change& change, const table::MergeSpec& spec) {
  const int64_t opened_before = change.session().files_opened();
  const table::MergeCounts counts = table::Merge(change, spec);
  CommitIfChanged(
      change, {.name = "MERGE",
               .parameters = PredicateParameter(spec.condition),
               .metrics = {{"numSourceRows", counts.source_rows},
                           {"numTargetRowsInserted", counts.inserted},
                           {"numTargetRowsUpdated", counts.updated},
                           {"numTargetRowsDeleted", counts.deleted},
                           {"numOutputRows", counts.inserted + counts.updated},
                           {"numFilesScanned", change.session().files_opened() - opened_before}}});
  return counts;
}

// DuckDB's UPDATE ... FROM and DELETE ... USING.
Outcome RunJoined(Statement& statement, table::Change& change, const std::string& alias,
                  table::MergeClause clause) {
  table::MergeSpec spec{.target_alias = alias, .clauses = {std::move(clause)}};
  ReadSource(statement, {"WHERE", ",", "JOIN"}, spec);
  spec.condition = statement.OptionalWhere().value_or("true");
  statement.ExpectEnd();
  return Summary({{"num_affected_rows", RunMerge(change, spec).total()}});
}

}  // namespace

Outcome Merge(Statement& statement) {
  table::MergeSpec spec{.evolves_schema = statement.Accept("WITH SCHEMA EVOLUTION")};
  statement.Expect("INTO");
  const auto [log, alias] = statement.AliasedTable({"USING"});
  spec.target_alias = alias;
  statement.Expect("USING");
  ReadSource(statement, {"ON", "USING", "WHEN"}, spec);
  if (EqualsIgnoreCase(spec.source_alias, alias)) {
    statement.Fail(
        fmt::format("the target and the source are both called {}. Give each an alias.", alias));
  }
  spec.condition = ReadMatchCondition(statement, spec);
  do {
    statement.Expect("WHEN");
    table::MergeClause clause = ReadClause(statement);
    for (const table::MergeClause& earlier : spec.clauses) {
      if (earlier.when == clause.when && !earlier.condition) {
        statement.Fail("only the last clause of its sort may go without a condition");
      }
    }
    spec.clauses.push_back(std::move(clause));
  } while (!statement.AtEnd());
  table::Change change(statement.session(), log);
  const table::MergeCounts counts = RunMerge(change, spec);
  return Summary({{"num_affected_rows", counts.total()},
                  {"num_updated_rows", counts.updated},
                  {"num_deleted_rows", counts.deleted},
                  {"num_inserted_rows", counts.inserted}});
}

Outcome Update(Statement& statement) {
  const auto [log, alias] = statement.AliasedTable({"SET"});
  statement.Expect("SET");
  const auto assignments = statement.Assignments();
  table::Change change(statement.session(), log);
  if (statement.Accept("FROM")) {
    return RunJoined(statement, change, alias,
                     {.action = Action::kUpdate, .assignments = assignments});
  }
  const auto condition = statement.OptionalWhere({"RETURNING"});
  statement.ExpectEnd();
  const int64_t rows = table::UpdateWhere(change, alias, assignments, condition);
  CommitIfChanged(change, {"UPDATE", PredicateParameter(condition), {{"numUpdatedRows", rows}}});
  return Summary({{"num_affected_rows", rows}});
}

Outcome Delete(Statement& statement) {
  const auto [log, alias] = statement.AliasedTable({"WHERE", "USING"});
  table::Change change(statement.session(), log);
  if (statement.Accept("USING")) {
    return RunJoined(statement, change, alias, {.action = Action::kDelete});
  }
  const auto condition = statement.OptionalWhere({"RETURNING"});
  statement.ExpectEnd();
  const int64_t rows = table::DeleteWhere(change, alias, condition);
  CommitIfChanged(change, {"DELETE", PredicateParameter(condition), {{"numDeletedRows", rows}}});
  return Summary({{"num_affected_rows", rows}});
}

Outcome Truncate(Statement& statement) {
  statement.Accept("TABLE");
  table::Change change(statement.session(), statement.ExistingTable());
  statement.ExpectEnd();
  const int64_t rows = change.ReplaceAll(change.metadata());
  CommitIfChanged(change, {.name = "TRUNCATE", .metrics = {{"numDeletedRows", rows}}});
  return Summary({{"num_affected_rows", rows}});
}

}  // namespace silt::statements
