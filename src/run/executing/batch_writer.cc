#include "run/executing/batch_writer.h"

#include "base/strings.h"
#include "engine/sql/quote.h"
#include "lake/properties.h"
#include "run/planning/through_views.h"
#include "schema/types.h"
#include "table/change.h"
#include "table/constraints.h"
#include "table/evolution.h"
#include "table/identity.h"
#include "table/keys.h"
#include "table/rescued.h"
#include "table/upkeep.h"

namespace silt::run {
namespace {

using project::SchemaChange;

const std::vector<std::string> kChangeColumns = {table::kChangeTypeColumn, table::kSequenceColumn};

// Under column mapping, columns that stay keep their ids, so that changes can be followed across.
void KeepIdentities(schema::Schema& fields, const schema::Schema& old_fields) {
  for (schema::Field& field : fields) {
    if (const schema::Field* old = schema::FindField(old_fields, field.name)) {
      for (const auto& [key, value] : old->metadata.items()) {
        if (key.starts_with("delta.columnMapping.") || key == "comment") {
          field.metadata[key] = value;
        }
      }
      KeepIdentities(field.type.children, old->type.children);
    }
  }
}

std::string MacrosOf(const Pipeline& pipeline, const Step& step) {
  return ThroughViews(pipeline, step,
                      [](const Step& each) { return each.model.parts.at("macros"); });
}

}  // namespace

void CheckDeclaredColumns(const project::Model& model, const schema::Schema& columns) {
  if (model.columns.empty()) {
    return;
  }
  const project::Option& option = *model.header.Find("columns");
  kinds::RequireColumns(option, schema::FieldNames(model.columns), columns);
  for (const schema::Field& column : columns) {
    if (schema::FindField(model.columns, column.name) == nullptr &&
        !ContainsIgnoreCase(kChangeColumns, column.name) && column.name != table::kRescuedColumn) {
      option.place().Fail(fmt::format(
          "the query gives {}, which columns lacks. Declare it, or leave it out of the query.",
          column.name));
    }
  }
}

std::string WithDeclaredColumns(const project::Model& model, const std::string& query,
                                const std::vector<std::string>& extra) {
  if (model.columns.empty()) {
    return query;
  }
  std::vector<std::string> outputs;
  for (const schema::Field& column : model.columns) {
    const std::string name = engine::QuoteName(column.name);
    outputs.push_back(engine::Cast(name, column.type) + " AS " + name);
  }
  std::ranges::transform(extra, std::back_inserter(outputs), engine::QuoteName);
  return fmt::format("SELECT {} FROM {}", Join(outputs, ", "), engine::Enclose(query));
}

BatchWriter::BatchWriter(Workspace& workspace, const Step& step, lake::TablePtr table,
                         bool replaces_rows, bool is_edited)
    : workspace_(workspace),
      session_(workspace.session()),
      step_(step),
      model_(step.model),
      table_(std::move(table)),
      replaces_rows_(replaces_rows),
      is_edited_(is_edited) {
  if (model_.self_line) {
    ShadowOwnTable();
  }
}

// To its own query, a table that starts over is empty.
void BatchWriter::ShadowOwnTable() {
  engine::Warehouse& warehouse = session_.warehouse();
  const lake::TablePtr own_table = warehouse.TableNamed(model_.name);
  const lake::SnapshotPtr built = replaces_rows_ ? nullptr : warehouse.Pinned(table_);
  if (built && table_->log_folder() == own_table->log_folder()) {
    return;
  }
  if (built) {
    own_rows_ = session_.Scan(engine::ScanSpec::Of(built));
  } else if (const lake::SnapshotPtr old = warehouse.Pinned(own_table);
             old || !model_.columns.empty()) {
    own_rows_ = session_.Scan({.table = table_, .schema = old ? old->schema() : model_.columns});
  } else {
    return;
  }
  shadow_ = warehouse.Shadow(model_.name, "FROM " + own_rows_.sql());
}

kinds::Rows BatchWriter::Bind(const project::Bindings& bindings) const {
  const project::Place place{model_.place.file, model_.query_line};
  kinds::Rows rows{.query = project::ExpandBatchMacros(model_.query, bindings),
                   .are_changes = step_.source && step_.source->gives_change_rows() &&
                                  step_.kind->traits().is_keyed(),
                   .bindings = bindings,
                   .key = step_.kind->key_columns(),
                   .macros = MacrosOf(workspace_.pipeline(), step_)};
  try {
    rows.columns = session_.Describe(rows.query);
  } catch (const engine::MissingTableError& error) {
    if (!std::ranges::equal(error.name, model_.name, EqualsIgnoreCase)) {
      throw;
    }
    project::Place{place.file, model_.self_line.value_or(place.line)}.Fail(
        "the query reads its own table, which the first run does not have. Put that part inside "
        "@IF(@is_incremental, ...), or declare the table's columns.");
  }
  const auto change_columns = rows.are_changes ? kChangeColumns : std::vector<std::string>();
  std::vector<std::string> missing = change_columns;
  std::erase_if(missing,
                [&](const auto& name) { return schema::FindField(rows.columns, name) != nullptr; });
  if (!missing.empty()) {
    try {
      rows.query = engine::AddOutputColumns(rows.query, missing);
      rows.columns = session_.Describe(rows.query);
    } catch (const engine::SqlError&) {
      place.Fail(
          fmt::format("the kind needs {} of each change row, and the query drops that. Carry "
                      "it through every SELECT.",
                      Join(missing, " and ")));
    }
  }
  for (const schema::Field& column : rows.columns) {
    // An output without a name is named by its SQL.
    if (column.name.find_first_of("'(") != std::string::npos &&
        Redact(column.name) != column.name) {
      place.Fail(fmt::format(
          "the name of the column {} would show a variable that may be secret. Name it with AS.",
          column.name));
    }
    if (schema::FindField(rows.columns, column.name) != &column) {
      place.Fail(
          fmt::format("the query gives two columns named {}. Rename one with AS.", column.name));
    }
  }
  if (!model_.columns.empty()) {
    CheckDeclaredColumns(model_, rows.columns);
    rows.query = WithDeclaredColumns(model_, rows.query, change_columns);
    rows.columns = session_.Describe(rows.query);
  }
  TableColumns(rows);
  rows.query = step_.kind->Narrow(rows);
  if (bindings.interval && bindings.interval->empty()) {
    rows.query = fmt::format("FROM {} LIMIT 0", engine::Enclose(rows.query));
  }
  return rows;
}

kinds::Rows BatchWriter::Bind(project::Bindings bindings, const engine::Relation& source,
                              const table::KindState& state,
                              std::map<int64_t, bool> partitions) const {
  const auto bind = [&](const engine::Relation& rows) {
    bindings.source = rows.sql();
    return Bind(bindings);
  };
  std::shared_ptr<kinds::Stage> stage = step_.kind->Prepare(
      {session_, table_, state, source, *bindings.now_micros, step_.reads_metadata(), is_edited_,
       std::move(partitions), [&](const engine::Relation& rows) { return bind(rows).columns; }});
  kinds::Rows rows = bind(stage ? stage->source : source);
  rows.stage = std::move(stage);
  return rows;
}

schema::Schema BatchWriter::TableColumns(const kinds::Rows& rows) const {
  schema::Schema columns = model_.columns.empty() ? rows.columns : model_.columns;
  std::erase_if(columns, [&](const schema::Field& column) {
    return rows.are_changes && ContainsIgnoreCase(kChangeColumns, column.name);
  });
  return step_.kind->TableColumns(std::move(columns));
}

void BatchWriter::Prepare(const kinds::Rows& rows) {
  const lake::SnapshotPtr snapshot = replaces_rows_ ? nullptr : session_.warehouse().Pinned(table_);
  if (!snapshot || model_.on_schema_change == SchemaChange::kIgnore) {
    return;
  }
  const schema::Schema columns = TableColumns(rows);
  if (step_.kind->traits().mirrors_query()) {
    replaces_rows_ =
        schema::FieldNames(snapshot->schema()) != schema::FieldNames(columns) ||
        !schema::SameType(schema::DataType::Struct(snapshot->schema()),
                          schema::DataType::Struct(table::Storable(columns))) ||
        snapshot->metadata().partition_columns != LayoutColumns("partitioned_by", columns);
    return;
  }
  if (model_.on_schema_change == SchemaChange::kFail) {
    if (const auto changes = table::SchemaDifferences(snapshot->schema(), columns);
        !changes.empty()) {
      throw Error(
          "the query {}, and on_schema_change is fail. Fix the query, choose another "
          "on_schema_change, or rebuild the model with --full-refresh.",
          Join(changes, " and "));
    }
    return;
  }
  for (const std::string& name : step_.kind->order_columns()) {
    const schema::Field* stored = schema::FindField(snapshot->schema(), name);
    if (const schema::Field* incoming = schema::FindField(columns, name);
        stored != nullptr && incoming != nullptr) {
      table::CheckOrdersAlike(name, stored->type, incoming->type);
    }
  }
}

void BatchWriter::Retype(table::Change& change, const schema::Schema& columns) const {
  const bool syncs = model_.on_schema_change == SchemaChange::kSync;
  try {
    table::WidenToHold(change, columns, syncs || !is_edited_);
  } catch (const table::NoWiderTypeError&) {
    if (!syncs) {
      throw;
    }
    table::SyncColumns(change, columns, false);
  }
}

table::RowCounts BatchWriter::Write(table::Change& change, const kinds::Rows& rows,
                                    table::KindState& state, lake::Operation& operation) const {
  int64_t replaced = 0;
  const schema::Schema columns = TableColumns(rows);
  const bool evolves = !replaces_rows_ && change.base();
  bool is_retyped = false;
  if (evolves && model_.on_schema_change != SchemaChange::kIgnore &&
      model_.on_schema_change != SchemaChange::kFail && !step_.kind->traits().mirrors_query()) {
    Retype(change, columns);
    is_retyped = change.transaction().changes_definition();
  }
  if (evolves) {
    change.SetMetadata(EvolvedMetadata(change, columns));
  } else {
    state = {};
    replaced = change.ReplaceAll(NewMetadata(change, columns));
  }
  if (!model_.clustered_by.empty()) {
    change.ClusterBy(LayoutColumns("clustered_by", change.schema()));
  }
  // Only silt's own engine fills such columns in, and sees the stored rows under their new types.
  const bool has_filled_column = std::ranges::any_of(change.schema(), [](const auto& column) {
    return table::IsGenerated(column) || table::IsIdentity(column) ||
           column.metadata.contains(schema::kDefaultKey);
  });
  table::RowCounts counts = step_.kind->Write(
      change, has_filled_column || is_retyped ? kinds::Computed(rows) : rows, state, operation);
  // Types become narrower only now, since the rows that the batch has replaced need not fit them.
  if (evolves && model_.on_schema_change == SchemaChange::kSync) {
    table::SyncColumns(change, columns, true);
  }
  if (replaced > 0) {
    // Readers of the change feed take a MERGE that counts no rows for one that changed none.
    operation = {"WRITE", {{"mode", "Overwrite"}}, {{"numOutputRows", counts.inserted}}};
  }
  counts.deleted += replaced;
  return counts;
}

void BatchWriter::Settle(bool has_written, const std::vector<std::string>& key) {
  shadow_.reset();
  if (has_written && !step_.kind->traits().replaces_table()) {
    table::CompactIfDue(session_, table_, model_.clustered_by.empty() ? key : model_.clustered_by);
  }
}

// The table's properties and constraints outlast its rows.
lake::Metadata BatchWriter::NewMetadata(const table::Change& change,
                                        const schema::Schema& columns) const {
  lake::Metadata metadata = change.metadata();
  metadata.schema = table::Storable(columns);
  KeepIdentities(metadata.schema, change.schema());
  metadata.partition_columns = LayoutColumns("partitioned_by", metadata.schema);
  const project::KindTraits traits = step_.kind->traits();
  if (traits.changes_single_rows() && workspace_.config().deletion_vectors) {
    metadata.configuration.try_emplace(lake::property::kDeletionVectors, "true");
  }
  ApplySettings(metadata);
  return metadata;
}

lake::Metadata BatchWriter::EvolvedMetadata(const table::Change& change,
                                            const schema::Schema& columns) const {
  lake::Metadata metadata = change.metadata();
  if (model_.on_schema_change != SchemaChange::kIgnore) {
    table::AddMissingFields(metadata.schema, columns);
  }
  for (const std::string& name : step_.kind->needed_columns()) {
    if (schema::FindField(change.schema(), name) == nullptr &&
        (change.has_rows() || schema::FindField(metadata.schema, name) == nullptr)) {
      throw Error(
          "the kind needs the column {}, which the table lacks. Rebuild the model with "
          "--full-refresh.",
          name);
    }
  }
  if (!model_.partitioned_by.empty() &&
      LayoutColumns("partitioned_by", metadata.schema) != metadata.partition_columns) {
    throw Error(
        "partitioned_by differs from how the table is partitioned. Rebuild the model with "
        "--full-refresh.");
  }
  ApplySettings(metadata);
  return metadata;
}

void BatchWriter::ApplySettings(lake::Metadata& metadata) const {
  if (!workspace_.config().deletion_vectors &&
      lake::Flag(metadata, lake::property::kDeletionVectors)) {
    metadata.configuration[lake::property::kDeletionVectors] = "false";
  }
  for (const auto& [name, value] : model_.properties) {
    metadata.configuration[name] = value;
  }
  if (model_.description) {
    metadata.description = model_.description;
  }
}

std::vector<std::string> BatchWriter::LayoutColumns(const char* option,
                                                    const schema::Schema& schema) const {
  const project::Option* found = model_.header.Find(option);
  if (found == nullptr) {
    return {};
  }
  std::vector<std::string> names = found->Names();
  kinds::RequireColumns(*found, names, schema);
  for (std::string& name : names) {
    name = schema::FindField(schema, name)->name;
  }
  return names;
}

}  // namespace silt::run
