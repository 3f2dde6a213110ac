#include "run/batch_writer.h"

#include "base/strings.h"
#include "delta/features.h"
#include "delta/properties.h"
#include "engine/quote.h"
#include "table/change.h"
#include "table/constraints.h"
#include "table/evolution.h"
#include "table/keys.h"
#include "table/rescued.h"
#include "table/upkeep.h"

namespace silt::run {
namespace {

using project::SchemaChange;

const std::vector<std::string> kChangeColumns = {table::kChangeTypeColumn, table::kSequenceColumn};

// Under column mapping, columns that stay keep their ids, so that changes can be followed across.
void KeepIdentities(delta::Schema& fields, const delta::Schema& old_fields) {
  for (delta::Field& field : fields) {
    if (const delta::Field* old = delta::FindField(old_fields, field.name)) {
      for (const auto& [key, value] : old->metadata.items()) {
        if (key.starts_with("delta.columnMapping.") || key == "comment") {
          field.metadata[key] = value;
        }
      }
      KeepIdentities(field.type.children, old->type.children);
    }
  }
}

std::string MacrosOf(const Pipeline& pipeline, const project::Model& model) {
  std::string digests = model.parts.at("macros");
  for (const engine::TableUse& input : model.facts.tables) {
    if (const Step* step = pipeline.Find(input.name); step != nullptr && step->is_view()) {
      digests += MacrosOf(pipeline, step->model);
    }
  }
  return digests;
}

}  // namespace

void CheckDeclaredColumns(const project::Model& model, const delta::Schema& columns) {
  if (model.columns.empty()) {
    return;
  }
  const project::Option& option = *model.header.Find("columns");
  kinds::RequireColumns(option, delta::FieldNames(model.columns), columns);
  for (const delta::Field& column : columns) {
    if (delta::FindField(model.columns, column.name) == nullptr &&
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
  for (const delta::Field& column : model.columns) {
    const std::string name = engine::QuoteName(column.name);
    outputs.push_back(engine::Cast(name, column.type) + " AS " + name);
  }
  std::ranges::transform(extra, std::back_inserter(outputs), engine::QuoteName);
  return fmt::format("SELECT {} FROM {}", Join(outputs, ", "), engine::Enclose(query));
}

BatchWriter::BatchWriter(Workspace& workspace, const Step& step, delta::Log log, bool replaces_rows,
                         bool is_edited)
    : workspace_(workspace),
      engine_(workspace.engine()),
      step_(step),
      model_(step.model),
      log_(std::move(log)),
      replaces_rows_(replaces_rows),
      is_edited_(is_edited) {
  if (model_.self_line) {
    ShadowOwnTable();
  }
}

// To its own query, a table that starts over is empty.
void BatchWriter::ShadowOwnTable() {
  engine::Warehouse& warehouse = engine_.warehouse();
  const delta::Log own_log = warehouse.LogOf(model_.name);
  const delta::SnapshotPtr built = replaces_rows_ ? nullptr : warehouse.Pinned(log_);
  if (built && log_.root() == own_log.root()) {
    return;
  }
  if (built) {
    own_rows_ = engine_.Scan(engine::ScanSpec::Of(built));
  } else if (const delta::SnapshotPtr old = warehouse.Pinned(own_log);
             old || !model_.columns.empty()) {
    own_rows_ = engine_.Scan({.log = log_, .schema = old ? old->schema() : model_.columns});
  } else {
    return;
  }
  shadow_ = warehouse.Shadow(model_.name, "FROM " + own_rows_.sql());
}

kinds::Rows BatchWriter::Bind(const project::Bindings& bindings) const {
  const project::Place place{model_.place.file, model_.query_line};
  kinds::Rows rows{.query = project::ExpandBatchMacros(model_.query, bindings),
                   .are_changes = step_.source && step_.source->gives_change_rows() &&
                                  step_.kind->traits().is_keyed,
                   .bindings = bindings,
                   .macros = MacrosOf(workspace_.pipeline(), model_)};
  try {
    rows.columns = engine_.Describe(rows.query);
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
                [&](const auto& name) { return delta::FindField(rows.columns, name) != nullptr; });
  if (!missing.empty()) {
    try {
      rows.query = engine::AddOutputColumns(rows.query, missing);
      rows.columns = engine_.Describe(rows.query);
    } catch (const engine::SqlError&) {
      place.Fail(
          fmt::format("the kind needs {} of each change row, and the query drops that. Carry "
                      "it through every SELECT.",
                      Join(missing, " and ")));
    }
  }
  for (const delta::Field& column : rows.columns) {
    // An output without a name is named by its SQL.
    if (column.name.find_first_of("'(") != std::string::npos &&
        Redact(column.name) != column.name) {
      place.Fail(fmt::format(
          "the name of the column {} would show a variable that may be secret. Name it with AS.",
          column.name));
    }
    if (delta::FindField(rows.columns, column.name) != &column) {
      place.Fail(
          fmt::format("the query gives two columns named {}. Rename one with AS.", column.name));
    }
  }
  if (!model_.columns.empty()) {
    CheckDeclaredColumns(model_, rows.columns);
    rows.query = WithDeclaredColumns(model_, rows.query, change_columns);
    rows.columns = engine_.Describe(rows.query);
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
      {engine_, log_, state, source, *bindings.now_micros, step_.reads_metadata(), is_edited_,
       std::move(partitions), [&](const engine::Relation& rows) { return bind(rows).columns; }});
  kinds::Rows rows = bind(stage ? stage->source : source);
  rows.stage = std::move(stage);
  return rows;
}

delta::Schema BatchWriter::TableColumns(const kinds::Rows& rows) const {
  delta::Schema columns = model_.columns.empty() ? rows.columns : model_.columns;
  std::erase_if(columns, [&](const delta::Field& column) {
    return rows.are_changes && ContainsIgnoreCase(kChangeColumns, column.name);
  });
  return step_.kind->TableColumns(std::move(columns));
}

void BatchWriter::Prepare(const kinds::Rows& rows) {
  const delta::SnapshotPtr table = replaces_rows_ ? nullptr : engine_.warehouse().Pinned(log_);
  if (!table || model_.on_schema_change == SchemaChange::kIgnore) {
    return;
  }
  const delta::Schema columns = TableColumns(rows);
  if (step_.kind->traits().mirrors_query) {
    replaces_rows_ =
        delta::FieldNames(table->schema()) != delta::FieldNames(columns) ||
        !delta::SameType(delta::DataType::Struct(table->schema()),
                         delta::DataType::Struct(table::Storable(columns))) ||
        table->metadata().partition_columns != LayoutColumns("partitioned_by", columns);
    return;
  }
  if (model_.on_schema_change == SchemaChange::kFail) {
    if (const auto changes = table::SchemaDifferences(table->schema(), columns); !changes.empty()) {
      throw Error(
          "the query {}, and on_schema_change is fail. Mend the query, choose another "
          "on_schema_change, or rebuild the model with --full-refresh.",
          Join(changes, " and "));
    }
    return;
  }
  for (const std::string& name : step_.kind->order_columns()) {
    const delta::Field* stored = delta::FindField(table->schema(), name);
    if (const delta::Field* incoming = delta::FindField(columns, name);
        stored != nullptr && incoming != nullptr) {
      table::CheckOrdersAlike(name, stored->type, incoming->type);
    }
  }
  const bool syncs = model_.on_schema_change == SchemaChange::kSync;
  try {
    table::WidenToHold(engine_, log_, columns, syncs || !is_edited_);
  } catch (const table::NoWiderTypeError&) {
    if (!syncs) {
      throw;
    }
    table::SyncColumns(engine_, log_, columns, false);
  }
}

table::RowCounts BatchWriter::Write(table::Change& change, const kinds::Rows& rows,
                                    table::KindState& state, delta::Operation& operation) const {
  int64_t replaced = 0;
  if (replaces_rows_ || !change.base()) {
    state = {};
    replaced = change.ReplaceAll(NewMetadata(change, TableColumns(rows)));
  } else {
    change.SetMetadata(EvolvedMetadata(change, TableColumns(rows)));
  }
  if (!model_.clustered_by.empty()) {
    change.ClusterBy(LayoutColumns("clustered_by", change.schema()));
  }
  // Only silt's own engine fills such columns in.
  const bool has_filled_column = std::ranges::any_of(change.schema(), [](const auto& column) {
    return table::IsGenerated(column) || column.metadata.contains(delta::kDefaultKey);
  });
  table::RowCounts counts =
      step_.kind->Write(change, has_filled_column ? kinds::Computed(rows) : rows, state, operation);
  if (replaced > 0) {
    // Readers of the change feed take a MERGE that counts no rows for one that changed none.
    operation = {"WRITE", {{"mode", "Overwrite"}}, {{"numOutputRows", counts.inserted}}};
  }
  counts.deleted += replaced;
  return counts;
}

void BatchWriter::Settle(const kinds::Rows& rows, bool has_written) {
  shadow_.reset();
  if (model_.on_schema_change == SchemaChange::kSync) {
    table::SyncColumns(engine_, log_, TableColumns(rows), true);
  }
  if (has_written && !step_.kind->traits().replaces_table) {
    table::CompactIfDue(
        engine_, log_,
        model_.clustered_by.empty() ? step_.kind->sort_columns() : model_.clustered_by);
  }
}

// The table's properties and constraints outlast its rows.
delta::Metadata BatchWriter::NewMetadata(const table::Change& change,
                                         const delta::Schema& columns) const {
  delta::Metadata metadata = change.metadata();
  metadata.schema = table::Storable(columns);
  KeepIdentities(metadata.schema, change.schema());
  metadata.partition_columns = LayoutColumns("partitioned_by", metadata.schema);
  const kinds::Traits traits = step_.kind->traits();
  if ((traits.is_keyed || traits.changes_rows || traits.mirrors_query) &&
      workspace_.config().deletion_vectors) {
    metadata.configuration.try_emplace(delta::property::kDeletionVectors, "true");
  }
  ApplySettings(metadata);
  return metadata;
}

delta::Metadata BatchWriter::EvolvedMetadata(const table::Change& change,
                                             const delta::Schema& columns) const {
  delta::Metadata metadata = change.metadata();
  if (model_.on_schema_change != SchemaChange::kIgnore) {
    table::AddMissingFields(metadata.schema, columns);
  }
  for (const std::string& name : step_.kind->needed_columns()) {
    if (delta::FindField(change.schema(), name) == nullptr &&
        (change.has_rows() || delta::FindField(metadata.schema, name) == nullptr)) {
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

void BatchWriter::ApplySettings(delta::Metadata& metadata) const {
  if (!workspace_.config().deletion_vectors &&
      delta::Flag(metadata, delta::property::kDeletionVectors)) {
    metadata.configuration[delta::property::kDeletionVectors] = "false";
  }
  for (const auto& [name, value] : model_.properties) {
    metadata.configuration[name] = value;
  }
  if (model_.description) {
    metadata.description = model_.description;
  }
}

std::vector<std::string> BatchWriter::LayoutColumns(const char* option,
                                                    const delta::Schema& schema) const {
  const project::Option* found = model_.header.Find(option);
  if (found == nullptr) {
    return {};
  }
  std::vector<std::string> names = found->Names();
  kinds::RequireColumns(*found, names, schema);
  for (std::string& name : names) {
    name = delta::FindField(schema, name)->name;
  }
  return names;
}

}  // namespace silt::run
