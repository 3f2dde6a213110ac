#include "run/batch_writer.h"

#include "base/strings.h"
#include "delta/properties.h"
#include "table/evolution.h"
#include "table/upsert.h"

namespace silt::run {
namespace {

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

}  // namespace

BatchWriter::BatchWriter(Workspace& workspace, const Step& step, bool replaces_rows, bool is_edited)
    : workspace_(workspace), step_(step), replaces_rows_(replaces_rows), is_edited_(is_edited) {}

kinds::Rows BatchWriter::Bind(const std::string& source) const {
  engine::Engine& engine = workspace_.engine();
  kinds::Rows rows{.query = step_.model.QueryOver(source),
                   .are_changes = step_.source && step_.source->gives_change_rows() &&
                                  step_.kind->traits().is_keyed};
  rows.columns = engine.Describe(rows.query);
  std::vector<std::string> missing = rows.are_changes ? kChangeColumns : std::vector<std::string>();
  std::erase_if(missing,
                [&](const auto& name) { return delta::FindField(rows.columns, name) != nullptr; });
  if (!missing.empty()) {
    try {
      rows.query = engine::AddOutputColumns(rows.query, missing);
      rows.columns = engine.Describe(rows.query);
    } catch (const engine::SqlError&) {
      project::Place{step_.model.place.file, step_.model.query_line}.Fail(
          fmt::format("the kind needs {} of each change row, and the query drops that. Carry it "
                      "through every SELECT.",
                      Join(missing, " and ")));
    }
  }
  for (const delta::Field& column : rows.columns) {
    if (delta::FindField(rows.columns, column.name) != &column) {
      project::Place{step_.model.place.file, step_.model.query_line}.Fail(
          fmt::format("the query gives two columns named {}. Rename one with AS.", column.name));
    }
  }
  step_.kind->CheckColumns(StoredColumns(rows));
  return rows;
}

delta::Schema BatchWriter::StoredColumns(const kinds::Rows& rows) const {
  delta::Schema columns = rows.columns;
  std::erase_if(columns, [&](const delta::Field& column) {
    return rows.are_changes && ContainsIgnoreCase(kChangeColumns, column.name);
  });
  return columns;
}

void BatchWriter::Prepare(const delta::Log& log, const kinds::Rows& rows) const {
  if (!replaces_rows_ && workspace_.engine().warehouse().Pinned(log)) {
    table::WidenToHold(workspace_.engine(), log, StoredColumns(rows), !is_edited_);
  }
}

table::RowCounts BatchWriter::Write(table::Change& change, const kinds::Rows& rows,
                                    delta::Operation& operation) const {
  int64_t replaced = 0;
  if (replaces_rows_ || !change.base()) {
    replaced = change.ReplaceAll(NewMetadata(change, StoredColumns(rows)));
  } else {
    change.SetMetadata(EvolvedMetadata(change, StoredColumns(rows)));
  }
  table::RowCounts counts = step_.kind->Write(change, rows, operation);
  if (replaced > 0) {
    // Readers of the change feed take a MERGE that counts no rows for one that changed none.
    operation = {"WRITE", {{"mode", "Overwrite"}}, {{"numOutputRows", counts.inserted}}};
  }
  counts.deleted += replaced;
  return counts;
}

// The table's properties and constraints outlast its rows.
delta::Metadata BatchWriter::NewMetadata(const table::Change& change,
                                         const delta::Schema& columns) const {
  delta::Metadata metadata = change.metadata();
  metadata.schema = table::Storable(columns);
  KeepIdentities(metadata.schema, change.schema());
  metadata.partition_columns = PartitionColumns(metadata.schema);
  if (step_.kind->traits().is_keyed && workspace_.config().deletion_vectors) {
    metadata.configuration.try_emplace(delta::property::kDeletionVectors, "true");
  }
  ApplySettings(metadata);
  return metadata;
}

delta::Metadata BatchWriter::EvolvedMetadata(const table::Change& change,
                                             const delta::Schema& columns) const {
  delta::Metadata metadata = change.metadata();
  table::AddMissingFields(metadata.schema, columns);
  if (!step_.model.partitioned_by.empty() &&
      PartitionColumns(metadata.schema) != metadata.partition_columns) {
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
  for (const auto& [name, value] : step_.model.properties) {
    metadata.configuration[name] = value;
  }
  if (step_.model.description) {
    metadata.description = step_.model.description;
  }
}

std::vector<std::string> BatchWriter::PartitionColumns(const delta::Schema& schema) const {
  std::vector<std::string> names;
  for (const std::string& name : step_.model.partitioned_by) {
    const delta::Field* column = delta::FindField(schema, name);
    if (column == nullptr) {
      (step_.model.layout_option ? step_.model.layout_option->place() : step_.model.place)
          .Fail(fmt::format("partitioned_by names {}, which the query does not give. {}", name,
                            Suggest(name, delta::FieldNames(schema))));
    }
    names.push_back(column->name);
  }
  return names;
}

}  // namespace silt::run
