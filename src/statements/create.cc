// CREATE and DROP for tables and schemas.

#include "base/strings.h"
#include "engine/sql/quote.h"
#include "statements/definitions.h"
#include "storage/path.h"
#include "table/clone.h"
#include "table/constraints.h"
#include "table/evolution.h"

namespace silt::statements {
namespace {

void ReadColumns(Statement& statement, lake::Metadata& metadata) {
  do {
    if (statement.Accept("CONSTRAINT")) {
      ReadCheck(statement, metadata);
    } else {
      metadata.schema.push_back(ReadColumn(statement, statement.Name()));
    }
  } while (statement.Accept(","));
  statement.Expect(")");
}

// A name with a type adds the column, as in Hive.
void ReadPartitioning(Statement& statement, lake::Metadata& metadata) {
  statement.Expect("(");
  do {
    metadata.partition_columns.push_back(statement.Name());
    if (statement.Peek().IsName()) {
      metadata.schema.push_back(ReadColumn(statement, metadata.partition_columns.back()));
    }
  } while (statement.Accept(","));
  statement.Expect(")");
}

lake::Metadata ReadDefinition(Statement& statement) {
  lake::Metadata metadata;
  if (statement.Accept("(")) {
    ReadColumns(statement, metadata);
  }
  while (!statement.AtEnd() && !statement.Sees("AS")) {
    if (statement.Accept("PARTITIONED BY")) {
      ReadPartitioning(statement, metadata);
    } else if (statement.Accept("CLUSTER BY")) {
      metadata.clustering_columns = ReadClustering(statement);
    } else if (statement.Accept("TBLPROPERTIES")) {
      metadata.configuration.merge(engine::ReadProperties(statement));
    } else if (statement.Accept("COMMENT")) {
      metadata.description = statement.Text();
    } else if (statement.Sees("LOCATION")) {
      statement.Fail("a table lies where its name says. For another place, name it delta.`path`.");
    } else if (!statement.Accept("USING DELTA")) {
      statement.FailExpecting(
          "PARTITIONED BY, CLUSTER BY, TBLPROPERTIES, COMMENT, USING DELTA or AS");
    }
  }
  return metadata;
}

// Gives the table this definition and, if there is a query, its rows.
Outcome Fill(table::Change& change, lake::Metadata metadata, const std::string& query,
             bool replaces) {
  engine::Session& session = change.session();
  schema::Schema query_columns;
  if (!query.empty()) {
    if (!metadata.schema.empty()) {
      throw Error(
          "give the table either columns or AS and a query. To have both, INSERT afterwards.");
    }
    query_columns = session.Describe(query);
    metadata.schema = table::Storable(query_columns);
  }
  for (std::string& column : metadata.partition_columns) {
    column = table::RequireColumn(metadata.schema, column).name;
  }
  change.ReplaceAll(metadata);
  lake::Operation operation{.name = fmt::format("CREATE {}TABLE{}", replaces ? "OR REPLACE " : "",
                                                query.empty() ? "" : " AS SELECT"),
                            .parameters = {{"partitionBy", ToText(metadata.partition_columns)},
                                           {"properties", ToText(metadata.configuration)}}};
  if (query.empty()) {
    CheckEnforceable(session, change.metadata());
    CommitIfChanged(change, operation);
    return {};
  }
  const int64_t rows = change.Append(
      {.inserted = {table::RowsByName(session, change.schema(), query_columns, query)}});
  operation.metrics["numOutputRows"] = rows;
  CommitIfChanged(change, operation);
  return Summary({{"num_affected_rows", rows}, {"num_inserted_rows", rows}});
}

Outcome CreateTable(Statement& statement, bool replaces) {
  const bool only_if_absent = !replaces && statement.Accept("IF NOT EXISTS");
  const engine::TableName name = statement.TableName();
  const bool is_shallow = statement.Accept("SHALLOW CLONE");
  const lake::SnapshotPtr original =
      is_shallow || statement.Accept("DEEP CLONE") || statement.Accept("CLONE")
          ? ReadVersion(statement, statement.warehouse().Require(statement.TableName()))
          : nullptr;
  lake::Metadata metadata = original ? lake::Metadata() : ReadDefinition(statement);
  if (original && statement.Accept("TBLPROPERTIES")) {
    metadata.configuration = engine::ReadProperties(statement);
  }
  const std::string query(!original && statement.Accept("AS") ? statement.Until({}) : "");
  statement.ExpectEnd();
  engine::Session& session = statement.session();
  const lake::TablePtr table = statement.warehouse().TableNamed(name);
  const bool exists = statement.warehouse().Pinned(table) != nullptr;
  if (exists && only_if_absent) {
    return {};
  }
  if (statement.warehouse().HasView(name) || (exists && !replaces)) {
    throw Error("{} exists already. Choose another name{}.", engine::DisplayName(name),
                exists ? ", or write CREATE OR REPLACE TABLE" : "");
  }
  if (!exists) {
    CheckNotNested(statement.warehouse(), name);
  }
  table::Change change(session, table);
  if (original) {
    const lake::Operation operation =
        table::Clone(change, original, is_shallow, metadata.configuration);
    change.Commit(operation);
    return Summary({{"source_table_size", operation.metrics.at("sourceTableSize")},
                    {"source_num_of_files", operation.metrics.at("sourceNumOfFiles")},
                    {"num_copied_files", operation.metrics.at("numCopiedFiles")}});
  }
  return Fill(change, std::move(metadata), query, replaces);
}

}  // namespace

Outcome Create(Statement& statement) {
  return CreateTable(statement, false);
}

Outcome CreateOrReplace(Statement& statement) {
  return CreateTable(statement, true);
}

Outcome Drop(Statement& statement) {
  const bool may_be_absent = statement.Accept("IF EXISTS");
  const engine::TableName name = statement.TableName();
  statement.Accept("CASCADE");
  statement.ExpectEnd();
  engine::Warehouse& warehouse = statement.warehouse();
  if (warehouse.HasTable(name)) {
    statement.session().warehouse().Drop(name);
  } else if (!may_be_absent) {
    warehouse.Require(name);
  }
  return {};
}

// A schema is a folder, which comes into being with its first table.
Outcome CreateSchema(Statement& statement) {
  statement.Accept("IF NOT EXISTS");
  statement.DottedName();
  statement.ExpectEnd();
  return {};
}

Outcome DropSchema(Statement& statement) {
  statement.Accept("IF EXISTS");
  const engine::TableName schema = statement.DottedName();
  const bool cascades = statement.Accept("CASCADE");
  statement.ExpectEnd();
  engine::Warehouse& warehouse = statement.warehouse();
  const auto is_elsewhere = [&](engine::TableName name) {
    name.pop_back();
    return !std::ranges::equal(name, schema, EqualsIgnoreCase);
  };
  std::vector<engine::TableName> tables = warehouse.ListTables();
  std::vector<engine::TableName> views = warehouse.stored_views().List();
  std::erase_if(tables, is_elsewhere);
  std::erase_if(views, is_elsewhere);
  if (!cascades && tables.size() + views.size() > 0) {
    throw Error("the schema {} is not empty. Add CASCADE to drop its tables and views too.",
                engine::DisplayName(schema));
  }
  std::ranges::for_each(views,
                        std::bind_front(&engine::StoredViews::Drop, &warehouse.stored_views()));
  std::ranges::for_each(tables, std::bind_front(&engine::Warehouse::Drop, &warehouse));
  return {};
}

}  // namespace silt::statements
