// ALTER TABLE.

#include "base/strings.h"
#include "engine/sql/definitions.h"
#include "engine/sql/quote.h"
#include "lake/properties.h"
#include "schema/statistics.h"
#include "statements/definitions.h"
#include "storage/path.h"
#include "table/constraints.h"
#include "table/drop_vectors.h"
#include "table/evolution.h"
#include "table/identity.h"
#include "table/publication.h"
#include "table/spark_sql.h"

namespace silt::statements {
namespace {

using Path = std::vector<std::string>;

class Alteration {
 public:
  explicit Alteration(Statement& statement)
      : statement_(statement),
        change_(statement.session(), statement.ExistingTable()),
        metadata_(change_.metadata()) {}

  void Run() {
    if (statement_.Accept("RENAME TO")) {
      Move();
      return;
    }
    // A column may be named feature too.
    if (statement_.Sees("DROP FEATURE") &&
        (statement_.Peek(2).IsName() || statement_.Peek(2).text.starts_with('\''))) {
      DropFeature();
      return;
    }
    const size_t start = statement_.Peek().offset;
    const char* operation = Apply();
    statement_.ExpectEnd();
    if (retypes_) {
      table::Retype(change_, metadata_.schema);
    } else if (LacksClusteringStatistics()) {
      change_.Reshape(metadata_);
    } else {
      change_.SetMetadata(metadata_);
    }
    if (tightens_) {
      // The filter raises an error for the first stored row that breaks a rule.
      change_.session().Execute(fmt::format(
          "SELECT count(*) FROM ({})",
          table::Checked(change_.session(), metadata_, "FROM " + change_.Rows().sql())));
    }
    CommitIfChanged(change_,
                    {operation, {{"clause", std::string(statement_.sql().substr(start))}}});
  }

 private:
  // Every file must have statistics for each column that the table is newly clustered by.
  bool LacksClusteringStatistics() const {
    return reclusters_ && std::ranges::any_of(metadata_.clustering_columns, [&](const Path& path) {
             schema::ColumnPath stored;
             const schema::Schema* fields = &metadata_.schema;
             for (const std::string& name : path) {
               const schema::Field& field = table::RequireColumn(*fields, name);
               stored.push_back(schema::PhysicalName(field, change_.base()->mapping()));
               fields = &field.type.children;
             }
             return std::ranges::any_of(change_.base()->files(), [&](const schema::DataFile& file) {
               return !schema::Statistics::Parse(file.stats).columns.contains(stored);
             });
           });
  }

  // Returns Spark's name for the operation.
  const char* Apply() {
    if (statement_.Accept("CLUSTER BY")) {
      metadata_.clustering_columns = ReadClustering(statement_);
      reclusters_ = true;
      return "CLUSTER BY";
    }
    if (statement_.Accept("SET TBLPROPERTIES")) {
      for (const auto& [name, value] : engine::ReadProperties(statement_)) {
        metadata_.configuration[name] = value;
      }
      return "SET TBLPROPERTIES";
    }
    if (statement_.Accept("UNSET TBLPROPERTIES")) {
      statement_.Accept("IF EXISTS");
      ReadList([&] { metadata_.configuration.erase(ReadPropertyName(statement_)); });
      return "UNSET TBLPROPERTIES";
    }
    if (statement_.Accept("ADD CONSTRAINT")) {
      ReadCheck(statement_, metadata_);
      tightens_ = true;
      return "ADD CONSTRAINT";
    }
    if (statement_.Accept("DROP CONSTRAINT")) {
      DropConstraint();
      return "DROP CONSTRAINT";
    }
    if (AcceptColumnAction("ADD")) {
      const bool may_exist = statement_.Accept("IF NOT EXISTS");
      ReadList([&] { AddColumn(may_exist); });
      return "ADD COLUMNS";
    }
    if (AcceptColumnAction("DROP")) {
      const bool may_be_absent = statement_.Accept("IF EXISTS");
      ReadList([&] { DropColumn(may_be_absent); });
      return "DROP COLUMNS";
    }
    if (AcceptColumnAction("RENAME")) {
      RenameColumn();
      return "RENAME COLUMN";
    }
    if (AcceptColumnAction("ALTER") || AcceptColumnAction("CHANGE")) {
      ChangeColumn();
      return "CHANGE COLUMN";
    }
    statement_.FailExpecting("SET or UNSET TBLPROPERTIES, ADD, DROP, RENAME, ALTER or CLUSTER BY");
  }

  bool AcceptColumnAction(const std::string& verb) {
    return statement_.Accept(verb + " COLUMNS") || statement_.Accept(verb + " COLUMN") ||
           statement_.Accept(verb);
  }

  void ReadList(const std::function<void()>& read_item) {
    const bool is_enclosed = statement_.Accept("(");
    do {
      read_item();
    } while (statement_.Accept(","));
    if (is_enclosed) {
      statement_.Expect(")");
    }
  }

  // The fields among which the last name of the path stands.
  schema::Schema& SiblingsOf(const Path& path) {
    schema::Schema* fields = &metadata_.schema;
    for (size_t i = 0; i + 1 < path.size(); ++i) {
      schema::DataType& type = FieldIn(*fields, path[i])->type;
      if (!type.IsNested()) {
        throw Error("{} is no struct, so it has no field {}", path[i], path[i + 1]);
      }
      fields = &type.children;
    }
    return *fields;
  }

  static schema::Schema::iterator FieldIn(schema::Schema& fields, const std::string& name) {
    return fields.begin() + (&table::RequireColumn(fields, name) - fields.data());
  }

  void Place(schema::Schema& siblings, schema::Field field) {
    auto position = siblings.end();
    if (statement_.Accept("FIRST")) {
      position = siblings.begin();
    } else if (statement_.Accept("AFTER")) {
      position = FieldIn(siblings, statement_.Name()) + 1;
    }
    siblings.insert(position, std::move(field));
  }

  void AddColumn(bool may_exist) {
    const Path path = statement_.DottedName();
    schema::Field column = ReadColumn(statement_, path.back());
    if (!column.nullable || column.metadata.contains(schema::kDefaultKey) ||
        table::IsGenerated(column) || table::IsIdentity(column)) {
      throw Error(
          "the rows already there would have NULL in {}, so it cannot start out NOT NULL, "
          "generated or with a default. Add it, fill it, and then ALTER COLUMN.",
          column.name);
    }
    schema::Schema& siblings = SiblingsOf(path);
    if (!may_exist || schema::FindField(siblings, column.name) == nullptr) {
      Place(siblings, std::move(column));
    }
  }

  void CheckUnused(const Path& path) const {
    lake::Properties rules = lake::CheckConstraints(metadata_);
    for (const schema::Field& column : metadata_.schema) {
      rules["of " + column.name] = column.metadata.value(schema::kGenerationKey, "");
    }
    for (const auto& [name, expression] : rules) {
      if (table::Mentions(expression, path.back())) {
        throw Error("the rule {} ({}) uses {}. Drop that first.", name, expression, path.back());
      }
    }
  }

  void RequireMapping() const {
    if (change_.base()->mapping() == schema::ColumnMapping::kNone) {
      throw Error(
          "renaming and dropping columns need column mapping, which not all readers support. "
          "Switch it on with ALTER TABLE ... SET TBLPROPERTIES ({} = 'name').",
          lake::property::kColumnMapping);
    }
  }

  void DropColumn(bool may_be_absent) {
    const Path path = statement_.DottedName();
    schema::Schema& siblings = SiblingsOf(path);
    if (may_be_absent && schema::FindField(siblings, path.back()) == nullptr) {
      return;
    }
    const auto field = FieldIn(siblings, path.back());
    RequireMapping();
    CheckUnused(path);
    if (siblings.size() == 1 ||
        (path.size() == 1 && ContainsIgnoreCase(metadata_.partition_columns, path[0]))) {
      throw Error("{} cannot be dropped: it is a partition column, or the only one", path.back());
    }
    siblings.erase(field);
  }

  void RenameColumn() {
    const Path path = statement_.DottedName();
    statement_.Expect("TO");
    const auto field = FieldIn(SiblingsOf(path), path.back());
    RequireMapping();
    CheckUnused(path);
    const std::string old_name = std::exchange(field->name, statement_.Name());
    if (path.size() == 1) {
      std::ranges::replace(metadata_.partition_columns, old_name, field->name);
    }
    for (Path& clustered : metadata_.clustering_columns) {
      if (clustered.size() >= path.size() &&
          std::equal(path.begin(), path.end(), clustered.begin(), EqualsIgnoreCase)) {
        clustered[path.size() - 1] = field->name;
      }
    }
  }

  void ChangeColumn() {
    const Path path = statement_.DottedName();
    schema::Schema& siblings = SiblingsOf(path);
    const auto field = FieldIn(siblings, path.back());
    if (statement_.Accept("TYPE") || statement_.Accept("SET DATA TYPE")) {
      CheckUnused(path);
      ChangeType(*field, engine::ReadType(statement_));
    } else if (statement_.Accept("SET NOT NULL")) {
      field->nullable = false;
      tightens_ = true;
    } else if (statement_.Accept("DROP NOT NULL")) {
      field->nullable = true;
    } else if (statement_.Accept("SET DEFAULT")) {
      field->metadata[schema::kDefaultKey] = table::ToSparkSql(statement_.Until({}));
      CheckEnforceable(change_.session(), metadata_);
    } else if (statement_.Accept("DROP DEFAULT")) {
      field->metadata.erase(schema::kDefaultKey);
    } else if (statement_.Accept("COMMENT")) {
      field->metadata["comment"] = statement_.Text();
    } else if (statement_.Peek().IsAny({"FIRST", "AFTER"})) {
      schema::Field moved = std::move(*field);
      siblings.erase(field);
      Place(siblings, std::move(moved));
    } else {
      statement_.FailExpecting(
          "TYPE, SET or DROP NOT NULL, SET or DROP DEFAULT, COMMENT, FIRST or AFTER");
    }
  }

  void ChangeType(schema::Field& field, schema::DataType type) {
    if (schema::SameType(field.type, type)) {
      return;
    }
    if (table::IsIdentity(field) ||
        (field.type.id != schema::TypeId::kVoid && !schema::IsWidening(field.type, type))) {
      throw Error(
          "{} cannot change from {} to {}, which is no widening. Copy the table with CREATE OR "
          "REPLACE TABLE and a CAST.",
          field.name, engine::SqlType(field.type), engine::SqlType(type));
    }
    field.type = std::move(type);
    retypes_ = true;
  }

  void DropConstraint() {
    const bool may_be_absent = statement_.Accept("IF EXISTS");
    const std::string name = Lower(statement_.Name());
    if (metadata_.configuration.erase(lake::property::kConstraintPrefix + name) == 0 &&
        !may_be_absent) {
      std::vector<std::string> names;
      for (const auto& [other, expression] : lake::CheckConstraints(metadata_)) {
        names.push_back(other);
      }
      throw Error("there is no constraint {}. {}", name, Suggest(name, names));
    }
  }

  void DropFeature() {
    statement_.Expect("DROP FEATURE");
    if (const std::string name = statement_.Next().Value();
        !EqualsIgnoreCase(name, "deletionVectors")) {
      throw Error("silt can drop only the feature deletionVectors, and not {}", name);
    }
    if (statement_.Sees("TRUNCATE HISTORY")) {
      throw Error(
          "the feature can be dropped with the history kept, so leave TRUNCATE HISTORY out. silt "
          "purge gives up a table's history.");
    }
    statement_.ExpectEnd();
    if (!table::DropDeletionVectors(change_.session(), change_.table())) {
      throw Error("the table does not have the feature deletionVectors");
    }
  }

  void Move() {
    const engine::TableName name = statement_.TableName();
    statement_.ExpectEnd();
    CheckNotNested(statement_.warehouse(), name);
    if (statement_.warehouse().HasView(name)) {
      throw Error("{} exists already. Choose another name.", engine::DisplayName(name));
    }
    if (!change_.transaction().allows_upkeep()) {
      throw Error("a catalog manages this table. Rename it there.");
    }
    if (storage::IsUrl(change_.table()->root()) ||
        storage::IsUrl(statement_.warehouse().TableNamed(name)->root())) {
      throw Error(
          "an object store cannot rename a table. Use CREATE TABLE ... AS, then DROP TABLE.");
    }
    if (!change_.table()->storage().MoveIfAbsent(change_.table()->root(),
                                                 statement_.warehouse().TableNamed(name)->root())) {
      throw Error("{} exists already. Choose another name.", engine::DisplayName(name));
    }
    // Iceberg's metadata names each file by its whole path.
    table::PublishCommit(statement_.session(), nullptr,
                         statement_.warehouse().TableNamed(name)->Latest());
  }

  Statement& statement_;
  table::Change change_;
  lake::Metadata metadata_;
  bool retypes_ = false;
  bool reclusters_ = false;
  bool tightens_ = false;  // Whether the rows already there must be checked.
};

}  // namespace

Outcome Comment(Statement& statement) {
  const bool is_of_column = statement.Accept("COLUMN");
  if (!is_of_column) {
    statement.Expect("TABLE");
  }
  engine::TableName name = statement.DottedName();
  if (is_of_column && name.size() == 1) {
    statement.Fail("name the column with its table, as in shop.sales.amount");
  }
  const std::string column = name.back();
  name.resize(name.size() - (is_of_column ? 1 : 0));
  statement.Expect("IS");
  const std::string text = statement.Accept("NULL") ? "" : statement.Text();
  statement.ExpectEnd();
  table::Change change(statement.session(), statement.warehouse().Require(name)->table());
  lake::Metadata metadata = change.metadata();
  if (is_of_column) {
    const auto place = &table::RequireColumn(metadata.schema, column) - metadata.schema.data();
    Json& notes = metadata.schema[place].metadata;
    if (notes.value("comment", "") == text) {
      return {};
    }
    notes["comment"] = text;
  } else if (std::exchange(metadata.description, text).value_or("") == text) {
    return {};
  }
  change.SetMetadata(std::move(metadata));
  CommitIfChanged(change, {is_of_column ? "CHANGE COLUMN" : "SET TBLPROPERTIES"});
  return {};
}

Outcome Alter(Statement& statement) {
  Alteration(statement).Run();
  return {};
}

}  // namespace silt::statements
