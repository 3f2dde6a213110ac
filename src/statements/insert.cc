// INSERT INTO, INSERT OVERWRITE and REPLACE WHERE.

#include "base/strings.h"
#include "engine/sql/quote.h"
#include "schema/types.h"
#include "statements/statement.h"
#include "table/constraints.h"
#include "table/exact_cast.h"
#include "table/identity.h"
#include "table/spark_sql.h"

namespace silt::statements {
namespace {

using Values = std::map<std::string, std::string>;

bool StartsQuery(const engine::Token& token) {
  return token.IsAny({"SELECT", "VALUES", "WITH", "FROM", "TABLE", "("});
}

// PARTITION (a = 1, b): the columns that are given a value.
Values ReadPartition(Statement& statement, const lake::Metadata& metadata) {
  Values values;
  if (statement.Accept("PARTITION (")) {
    do {
      const schema::Field& column = table::RequireColumn(metadata.schema, statement.Name());
      if (statement.Accept("=")) {
        values[column.name] =
            table::AsStored(metadata, column, engine::Cast(statement.Until({","}), column.type));
      }
    } while (statement.Accept(","));
    statement.Expect(")");
  }
  return values;
}

// Only what stands before it tells a query in parentheses from a subquery of the condition.
std::string ReadReplaceCondition(Statement& statement) {
  const size_t start = statement.Peek().offset;
  while (true) {
    if (!statement.Sees("( SELECT")) {
      statement.Until({"SELECT", "VALUES", "WITH", "FROM", "TABLE", "( SELECT"});
    }
    const engine::Token& last = statement.Previous();
    const bool awaits_operand =
        last.IsAny({"IN", "EXISTS", "AND", "OR", "NOT", "WHERE", "BETWEEN"}) ||
        (last.kind == engine::TokenKind::kSymbol && !last.Closes());
    if (!statement.Sees("(") || !awaits_operand) {
      return std::string(statement.sql().substr(start, last.end() - start));
    }
    statement.Parenthesized();
    if (StartsQuery(statement.Peek())) {
      return std::string(statement.sql().substr(start, statement.Previous().end() - start));
    }
  }
}

// The columns that `count` values go to, where the statement names none.
schema::Schema ImpliedColumns(schema::Schema schema, const Values& partition, size_t count) {
  std::erase_if(schema,
                [&](const schema::Field& column) { return partition.contains(column.name); });
  if (count < schema.size()) {
    std::erase_if(schema, table::IsGenerated);
    std::erase_if(schema, table::IsIdentity);
  }
  return schema;
}

void CheckCount(size_t values, const schema::Schema& columns) {
  if (values != columns.size()) {
    throw Error(
        "INSERT gives {} values for the {} columns {}. Give one for each, or name the columns.",
        values, columns.size(), Join(schema::FieldNames(columns), ", "));
  }
}

class Inserter {
 public:
  explicit Inserter(Statement& statement)
      : statement_(statement),
        overwrites_(ReadMode(statement)),
        change_(statement.session(), statement.ExistingTable()),
        values_(ReadPartition(statement, change_.metadata())) {}

  Outcome Run() {
    if (statement_.Sees("(") && !StartsQuery(statement_.Peek(1))) {
      for (const std::string& name : statement_.NameList()) {
        columns_.push_back(table::RequireColumn(change_.schema(), name));
      }
    }
    const bool by_name = statement_.Accept("BY NAME");
    const std::optional<std::string> condition = ReadCondition();
    std::string rows = ReadRows(by_name);
    lake::Operation operation{"WRITE",
                              {{"mode", overwrites_ || condition ? "Overwrite" : "Append"}}};
    if (condition) {
      operation.parameters.merge(PredicateParameter(condition));
      operation.metrics["numDeletedRows"] = table::DeleteWhere(change_, "__silt_new", condition);
      rows = fmt::format(
          "FROM {} AS __silt_new WHERE CASE WHEN {} THEN true ELSE error({} || "
          "left(CAST(__silt_new AS VARCHAR), 400)) END",
          engine::Enclose(rows), engine::Enclose(*condition),
          engine::QuoteText(
              fmt::format("REPLACE WHERE {} takes only rows that meet the condition, and "
                          "this one does not: ",
                          *condition)));
    } else if (overwrites_) {
      change_.ReplaceAll(change_.metadata());
    }
    const int64_t count = operation.metrics["numOutputRows"] = change_.Append({.inserted = {rows}});
    CommitIfChanged(change_, std::move(operation));
    return Summary({{"num_affected_rows", count}, {"num_inserted_rows", count}});
  }

 private:
  static bool ReadMode(Statement& statement) {
    const bool overwrites = statement.Accept("OVERWRITE");
    if (!statement.Accept("INTO") && !overwrites) {
      statement.FailExpecting("INTO or OVERWRITE");
    }
    statement.Accept("TABLE");
    return overwrites;
  }

  // Which rows are replaced, where that is neither none nor all.
  std::optional<std::string> ReadCondition() {
    if (statement_.Accept("REPLACE WHERE")) {
      return ReadReplaceCondition(statement_);
    }
    std::vector<std::string> tests;
    for (const auto& [column, value] : values_) {
      tests.push_back(engine::QuoteName(column) + " IS NOT DISTINCT FROM " + value);
    }
    return overwrites_ && !tests.empty() ? std::optional(Join(tests, " AND ")) : std::nullopt;
  }

  std::string ReadRows(bool by_name) {
    std::string query;
    if (statement_.Accept("VALUES")) {
      query = statement_.WithPrefix(ReadValues());
    } else {
      query = statement_.WithPrefix(statement_.Until({}));
      const schema::Schema given = change_.session().Describe(query);
      for (const schema::Field& column : by_name ? given : schema::Schema()) {
        columns_.push_back(table::RequireColumn(change_.schema(), column.name));
      }
      SettleColumns(given.size());
    }
    statement_.ExpectEnd();
    for (size_t i = 0; i < columns_.size(); ++i) {
      if (!values_.emplace(columns_[i].name, fmt::format("#{}", i + 1)).second) {
        throw Error("the column {} is given two values", columns_[i].name);
      }
    }
    return table::CompleteRows(change_.session(), change_.schema(), values_,
                               engine::Enclose(query));
  }

  void SettleColumns(size_t count) {
    if (columns_.empty()) {
      columns_ = ImpliedColumns(change_.schema(), values_, count);
    }
    CheckCount(count, columns_);
  }

  // Each value is cast by itself, since a type common to all rows might not hold every one exactly.
  std::string ReadValues() {
    std::vector<std::string> rows;
    do {
      std::vector<std::optional<std::string>> given;
      statement_.Expect("(");
      do {
        given.push_back(statement_.ValueOrDefault({","}));
      } while (statement_.Accept(","));
      statement_.Expect(")");
      SettleColumns(given.size());
      std::vector<std::string> row;
      row.reserve(given.size());
      for (size_t i = 0; i < given.size(); ++i) {
        row.push_back(Assigned(given[i] ? *given[i] : DefaultOf(columns_[i]), columns_[i]));
      }
      rows.push_back("(" + Join(row, ", ") + ")");
    } while (statement_.Accept(","));
    return "VALUES " + Join(rows, ", ");
  }

  std::string Assigned(const std::string& value, const schema::Field& column) {
    table::CheckFieldsFit(change_.session(), column, statement_.WithPrefix("SELECT " + value));
    if (!column.type.Contains(schema::TypeId::kDouble) &&
        !column.type.Contains(schema::TypeId::kFloat)) {
      return engine::Cast(value, column.type);
    }
    // A number's type is found once for all with as many digits.
    std::string like = value;
    if (value.find_first_not_of("-.0123456789") == std::string::npos) {
      std::ranges::replace_if(like, IsDigit, '9');
    }
    if (!types_.contains(like)) {
      types_[like] = change_.session().Describe(statement_.WithPrefix("SELECT " + like))[0].type;
    }
    return engine::Cast(table::UnlessChangedByCast(engine::Enclose(value), types_[like], column,
                                                   table::Rounding::kAsInSql),
                        column.type);
  }

  std::string DefaultOf(const schema::Field& column) const {
    return table::FromSparkSql(change_.session(), {},
                               column.metadata.value(schema::kDefaultKey, "NULL"),
                               "the default of " + column.name);
  }

  Statement& statement_;
  bool overwrites_;
  table::Change change_;
  Values values_;
  schema::Schema columns_;                         // Those that the query fills, in its order.
  std::map<std::string, schema::DataType> types_;  // Of the expressions in VALUES.
};

}  // namespace

Outcome Insert(Statement& statement) {
  return Inserter(statement).Run();
}

}  // namespace silt::statements
