#include "statements/statement.h"

#include "base/strings.h"
#include "engine/sql/quote.h"
#include "lake/history.h"
#include "lake/properties.h"
#include "table/upkeep.h"

namespace silt::statements {

void Statement::ReadPrefix() {
  if (Sees("WITH")) {
    prefix_ = Until({"INSERT", "MERGE", "UPDATE", "DELETE", "SELECT", "FROM"});
  }
}

std::string Statement::WithPrefix(std::string_view query) const {
  return prefix_.empty() ? std::string(query)
                         : fmt::format("{} FROM {}", prefix_, engine::Enclose(query));
}

engine::TableName Statement::TableName() {
  table_ = Peek().kind == engine::TokenKind::kString ? engine::TableName{"delta", Next().Value()}
                                                     : DottedName();
  return table_;
}

lake::TablePtr Statement::ExistingTable() {
  return warehouse().Require(TableName())->table();
}

std::pair<lake::TablePtr, std::string> Statement::AliasedTable(
    std::initializer_list<std::string_view> keywords) {
  const lake::TablePtr table = ExistingTable();
  const bool has_alias = Accept("AS") || (Peek().IsName() && !Peek().IsAny(keywords));
  return {table, has_alias ? Name() : table_.back()};
}

std::string Statement::Expression(std::initializer_list<std::string_view> stops) {
  const std::string_view text = Until(stops);
  const std::string qualifier = Join(table_, " . ") + " .";
  std::string expression;
  size_t copied = 0;
  for (engine::TokenReader reader(text); table_.size() > 1 && !reader.AtEnd(); reader.Next()) {
    if (reader.Sees(qualifier) && !reader.Previous().Is(".")) {
      expression += text.substr(copied, reader.Peek().offset - copied);
      copied = reader.Peek(2 * (table_.size() - 1)).offset;
    }
  }
  return expression.append(text.substr(copied));
}

std::optional<std::string> Statement::OptionalWhere(std::initializer_list<std::string_view> stops) {
  return Accept("WHERE") ? std::optional(Expression(stops)) : std::nullopt;
}

std::optional<std::string> Statement::ValueOrDefault(
    std::initializer_list<std::string_view> stops) {
  return Accept("DEFAULT") ? std::nullopt : std::optional(Expression(stops));
}

std::vector<table::Assignment> Statement::Assignments() {
  std::vector<table::Assignment> assignments;
  do {
    std::vector<std::string> path = DottedName();
    Expect("=");
    assignments.push_back(
        {std::move(path), ValueOrDefault({",", "WHERE", "WHEN", "FROM", "RETURNING"})});
  } while (Accept(","));
  return assignments;
}

std::string Statement::Text() {
  if (Peek().kind != engine::TokenKind::kString && Peek().kind != engine::TokenKind::kQuotedName) {
    FailExpecting("a string in quotes");
  }
  return Next().Value();
}

lake::SnapshotPtr ReadVersion(Statement& statement, const lake::SnapshotPtr& latest) {
  const bool by_version = statement.Accept("VERSION AS OF");
  if (!by_version && !statement.Accept("TIMESTAMP AS OF")) {
    return latest;
  }
  const std::string moment = engine::Enclose(statement.Until({"TBLPROPERTIES"}));
  const int64_t number = statement.session().QueryInteger(fmt::format(
      "SELECT coalesce({}, error('AS OF needs a version or a time, and got NULL'))",
      by_version ? moment + "::BIGINT" : fmt::format("epoch_us({}::TIMESTAMPTZ)", moment)));
  return latest->table()->At(by_version ? number : lake::VersionAt(*latest, number));
}

Outcome Summary(const std::vector<std::pair<std::string, int64_t>>& counts) {
  std::vector<std::string> columns;
  columns.reserve(counts.size());
  for (const auto& [name, count] : counts) {
    columns.push_back(fmt::format("{}::BIGINT AS {}", count, engine::QuoteName(name)));
  }
  return {.query = "SELECT " + Join(columns, ", "), .is_summary = true};
}

void CommitIfChanged(table::Change& change, lake::Operation operation) {
  if (!change.empty()) {
    change.Commit(std::move(operation));
    if (lake::Flag(change.metadata(), lake::property::kAutoCompact)) {
      table::CompactIfDue(change.session(), change.table(), {});
    }
  }
  engine::BuildDueIndexes(change.session());
}

lake::Properties PredicateParameter(const std::optional<std::string>& condition) {
  return {{"predicate", ToText(condition ? Json::array({*condition}) : Json::array())}};
}

}  // namespace silt::statements
