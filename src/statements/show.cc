// SHOW TABLES, SHOW VIEWS and SHOW TBLPROPERTIES.

#include <fnmatch.h>

#include "base/strings.h"
#include "statements/definitions.h"

namespace silt::statements {
namespace {

Outcome ShowNames(Statement& statement, bool with_tables) {
  const engine::TableName parts = statement.Accept("IN") || statement.Accept("FROM")
                                      ? statement.DottedName()
                                      : engine::TableName();
  const std::string schema = parts.empty() ? "" : Lower(Join(parts, ".")) + ".";
  statement.Accept("LIKE");
  const std::string pattern =
      statement.AtEnd() ? "*" : ReplaceAll(Lower(statement.Text()), "%", "*");
  statement.ExpectEnd();
  std::set<std::string> names;
  std::vector<std::vector<engine::TableName>> lists = {statement.warehouse().ListViews()};
  if (with_tables) {
    lists.push_back(statement.warehouse().ListTables());
    lists.push_back(statement.warehouse().ListOutside(parts));
  }
  for (const std::vector<engine::TableName>& tables : lists) {
    for (const engine::TableName& table : tables) {
      const std::string name = Lower(engine::DisplayName(table));
      const auto matches = [&](const std::string& text) {
        return fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
      };
      const bool is_system = table[0] == "silt" && schema.empty();
      if (!is_system && name.starts_with(schema) &&
          (matches(name) || matches(Lower(table.back())))) {
        names.insert(engine::DisplayName(table));
      }
    }
  }
  Json rows = Json::array();
  for (const std::string& name : names) {
    rows.push_back({{"name", name}});
  }
  return {engine::RowsQuery({{"name", {schema::TypeId::kString}}}, rows)};
}

}  // namespace

Outcome ShowTables(Statement& statement) {
  return ShowNames(statement, true);
}

Outcome ShowViews(Statement& statement) {
  return ShowNames(statement, false);
}

Outcome ShowProperties(Statement& statement) {
  const lake::SnapshotPtr table = statement.warehouse().Require(statement.TableName());
  std::optional<std::string> wanted;
  if (statement.Accept("(")) {
    wanted = ReadPropertyName(statement);
    statement.Expect(")");
  }
  statement.ExpectEnd();
  Json rows = Json::array();
  for (const auto& [key, value] : table->metadata().configuration) {
    if (wanted.value_or(key) == key) {
      rows.push_back({{"key", key}, {"value", value}});
    }
  }
  const schema::DataType text{schema::TypeId::kString};
  return {engine::RowsQuery({{"key", text}, {"value", text}}, rows)};
}

}  // namespace silt::statements
