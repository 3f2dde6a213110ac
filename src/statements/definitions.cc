#include "statements/definitions.h"

#include "base/strings.h"
#include "engine/sql/definitions.h"
#include "lake/properties.h"
#include "schema/types.h"
#include "table/constraints.h"
#include "table/spark_sql.h"

namespace silt::statements {

schema::Field ReadColumn(Statement& statement, std::string name) {
  schema::Field column{std::move(name), engine::ReadType(statement)};
  while (true) {
    if (statement.Accept("NOT NULL")) {
      column.nullable = false;
    } else if (statement.Accept("COMMENT")) {
      column.metadata["comment"] = statement.Text();
    } else if (statement.Accept("DEFAULT")) {
      column.metadata[schema::kDefaultKey] =
          table::ToSparkSql(statement.Until({",", "NOT NULL", "COMMENT", "FIRST", "AFTER"}));
    } else if (statement.Accept("GENERATED ALWAYS AS") && statement.Sees("(")) {
      column.metadata[schema::kGenerationKey] = table::ToSparkSql(statement.Parenthesized());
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

std::string ReadCheck(Statement& statement, lake::Metadata& metadata) {
  const std::string name = Lower(statement.Name());
  statement.Expect("CHECK");
  const std::string condition = table::ToSparkSql(statement.Parenthesized());
  if (!metadata.configuration.emplace(lake::property::kConstraintPrefix + name, condition).second) {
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

void CheckEnforceable(engine::Session& session, const lake::Metadata& metadata) {
  session.Describe(table::Checked(session, metadata,
                                  table::CompleteRows(session, metadata.schema, {}, "range(0)")));
}

}  // namespace silt::statements
