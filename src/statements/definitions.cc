#include "statements/definitions.h"

#include "base/strings.h"
#include "delta/features.h"
#include "delta/properties.h"
#include "engine/definitions.h"
#include "table/constraints.h"
#include "table/spark_sql.h"

namespace silt::statements {

delta::Field ReadColumn(Statement& statement, std::string name) {
  delta::Field column{std::move(name), engine::ReadType(statement)};
  while (true) {
    if (statement.Accept("NOT NULL")) {
      column.nullable = false;
    } else if (statement.Accept("COMMENT")) {
      column.metadata["comment"] = statement.Text();
    } else if (statement.Accept("DEFAULT")) {
      column.metadata[delta::kDefaultKey] =
          table::ToSparkSql(statement.Until({",", "NOT NULL", "COMMENT", "FIRST", "AFTER"}));
    } else if (statement.Accept("GENERATED ALWAYS AS") && statement.Sees("(")) {
      column.metadata[delta::kGenerationKey] = table::ToSparkSql(statement.Parenthesized());
    } else if (statement.Peek().IsAny(
                   {"PRIMARY", "UNIQUE", "REFERENCES", "IDENTITY", "GENERATED"})) {
      statement.Fail(
          "silt's tables have no keys and no identity columns. To keep a key unique, use "
          "MERGE or a model of kind INCREMENTAL_BY_UNIQUE_KEY.");
    } else if (!statement.Accept("NULL")) {
      return column;
    }
  }
}

std::string ReadCheck(Statement& statement, delta::Metadata& metadata) {
  const std::string name = Lower(statement.Name());
  statement.Expect("CHECK");
  const std::string condition = table::ToSparkSql(statement.Parenthesized());
  if (!metadata.configuration.emplace(delta::property::kConstraintPrefix + name, condition)
           .second) {
    throw Error("the table has a constraint named {} already. Drop that first.", name);
  }
  return name;
}

void CheckNotNested(engine::Warehouse& warehouse, const engine::TableName& name) {
  if (engine::IsPathName(name)) {
    return;
  }
  for (const engine::TableName& other : warehouse.ListTables()) {
    const auto length = static_cast<ptrdiff_t>(std::min(name.size(), other.size()));
    if (std::equal(name.begin(), name.begin() + length, other.begin(), EqualsIgnoreCase) &&
        name.size() != other.size()) {
      throw Error("{} and {} would lie one inside the other. Choose another name.",
                  engine::DisplayName(name), engine::DisplayName(other));
    }
  }
}

void CheckEnforceable(engine::Engine& engine, const delta::Metadata& metadata) {
  engine.Describe(table::Checked(engine, metadata,
                                 table::CompleteRows(engine, metadata.schema, {}, "range(0)")));
}

}  // namespace silt::statements
