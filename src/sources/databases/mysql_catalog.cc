#include "sources/databases/mysql_catalog.h"

#include "base/strings.h"

namespace silt::sources::databases {
namespace {

// From a type such as enum('a','b'). The catalog shows a question mark for a character of four
// bytes.
std::optional<std::vector<std::string>> LabelsOf(std::string_view type) {
  std::vector<std::string> labels;
  size_t i = type.find('(');
  while (i + 2 < type.size() && type[i + 1] == '\'') {
    std::string& label = labels.emplace_back();
    for (i += 2; i + 1 < type.size() && (type[i] != '\'' || type[i + 1] == '\''); ++i) {
      const bool is_escaped = type[i] == '\\';
      i += is_escaped || type[i] == '\'' ? 1 : 0;
      const size_t letter = is_escaped ? std::string_view("nr0").find(type[i]) : std::string::npos;
      label.push_back(letter != std::string::npos ? "\n\r"[letter] : type[i]);
    }
    ++i;
  }
  const bool is_whole = i + 1 == type.size() && type.find('?') == std::string::npos;
  return is_whole ? std::optional(labels) : std::nullopt;
}

}  // namespace

std::vector<DescribedColumn> DescribeColumns(Mysql& server, const std::vector<std::string>& table) {
  std::vector<DescribedColumn> columns;
  for (const engine::Row& row : server.Query(
           "SELECT ordinal_position, column_name, data_type, column_type, (SELECT min(id) FROM "
           "information_schema.collations l WHERE l.character_set_name = c.character_set_name) "
           "FROM information_schema.columns c WHERE " +
           Mysql::IsTable(table))) {
    DescribedColumn& column = columns.emplace_back(
        DescribedColumn{static_cast<size_t>(engine::IntegerOf(row[0]) - 1), *row[1], *row[2]});
    column.collation = row[4] ? engine::IntegerOf(row[4]) : MysqlType::kBinaryCollation;
    if (column.type == "enum" || column.type == "set") {
      column.labels = LabelsOf(*row[3]);
    } else {
      column.is_unsigned = row[3]->find(" unsigned") != std::string::npos;
    }
  }
  return columns;
}

// MariaDB's catalog hides the rules from a user who may only read. A key that is not found in the
// table's definition keeps those that the catalog has given, or else counts as one that cascades.
bool ForeignKeys::ReadRules(const std::vector<std::string>& name,
                            std::vector<Reference>& references) {
  std::string definition;
  try {
    definition = *server_.Query(fmt::format("SHOW CREATE TABLE {}.{}", server_.QuoteName(name[0]),
                                            server_.QuoteName(name[1])))[0][1];
  } catch (const MysqlError&) {
    return false;
  }
  for (Reference& reference : references) {
    const size_t start =
        definition.find("\n  CONSTRAINT " + server_.QuoteName(reference.constraint) + " FOREIGN");
    if (start == std::string::npos) {
      continue;
    }
    const std::string line = definition.substr(start, definition.find('\n', start + 1) - start);
    const auto cascades = [&](const std::string& event) {
      return line.find(event + " CASCADE") != std::string::npos ||
             line.find(event + " SET ") != std::string::npos;
    };
    reference.parent.on_delete = cascades("ON DELETE");
    reference.on_update = cascades("ON UPDATE");
  }
  return true;
}

const ForeignKeys::Table& ForeignKeys::Find(const std::vector<std::string>& name) {
  const auto [entry, is_new] = by_database_.try_emplace(name[0]);
  std::map<std::string, Table>& tables = entry->second;
  if (is_new) {
    const std::string database = Mysql::Literal(name[0]);
    for (const engine::Row& row : server_.Query(fmt::format(
             "SELECT k.table_name, k.constraint_name, k.referenced_table_schema, "
             "k.referenced_table_name, k.referenced_column_name, "
             "delete_rule IN ('RESTRICT', 'NO ACTION'), update_rule IN ('RESTRICT', 'NO ACTION') "
             "FROM information_schema.key_column_usage k "
             "LEFT JOIN information_schema.referential_constraints r ON r.constraint_schema = {0} "
             "AND r.constraint_name = k.constraint_name AND r.table_name = k.table_name "
             "WHERE k.table_schema = {0} AND k.referenced_table_name IS NOT NULL",
             database))) {
      tables[*row[0]].references.push_back(
          {*row[1], {{*row[2], *row[3]}, row[5] != "1"}, *row[4], row[6] != "1"});
    }
  }
  Table& table = tables[name[1]];
  if (!table.is_seen_whole) {
    table.is_seen_whole = ReadRules(name, table.references);
  }
  return table;
}

// The catalog hides a foreign key from a user who may not read its column. So a table that is not
// seen whole could have any table of its database for a parent.
std::vector<CascadingParent> ForeignKeys::ParentsOf(const std::vector<std::string>& table) {
  std::vector<CascadingParent> parents;
  std::vector<std::vector<std::string>> children = {table};
  for (size_t i = 0; i < children.size(); ++i) {
    const Table& child = Find(children[i]);
    if (child.is_seen_whole == false) {
      parents.push_back({{children[i][0], ""}, true});
    }
    for (const Reference& reference : child.references) {
      if (!reference.parent.on_delete && !reference.on_update) {
        continue;
      }
      CascadingParent& parent = parents.emplace_back(reference.parent);
      if (reference.on_update) {
        parent.on_update_of = {reference.column};
      }
      if (std::ranges::count(children, parent.table) == 0) {
        children.push_back(parent.table);
      }
    }
  }
  return parents;
}

}  // namespace silt::sources::databases
